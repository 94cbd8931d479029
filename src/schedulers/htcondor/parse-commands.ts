import { badInput, unsupported } from "../../errors.js";
import { quoted } from "../../units/words.js";
import { collectFailure, type Reading, type Setting } from "../kit/parse.js";
import { MAX_DIRECTIVES } from "../kit/read-directives.js";

/** The commands whose misspelling matters. Any other name is a legal macro, or a rarer command. */
const COMMON = `accounting_group accounting_group_user allowed_execute_duration allowed_job_duration arguments batch_name
container_image docker_image environment error executable getenv initialdir initial_dir input log machine_count
notification notify_user output priority rank require_gpus requirements should_transfer_files stream_error stream_input
stream_output transfer_error transfer_executable transfer_input transfer_input_files transfer_output
transfer_output_files transfer_output_remaps transfer_checkpoint_files universe when_to_transfer_output
arguments2 environment2 log_xml args env stdin stdout stderr iwd prio`;

const RESOURCES = ["cpus", "gpus", "memory", "disk"];

const LONGEST_VALUE = 1024 ** 2;

/** A submit file's commands up to its first `queue`, by lower-case name, each with the name as it was typed. */
export function submitCommands(reading: Reading, text: string): Map<string, Setting> {
  const commands = new Map<string, Setting>();
  const lines = text.split("\n");
  let seen = 0;
  let grown = 0;
  let late: number | undefined;
  for (let index = 0; index < lines.length; index++) {
    const line = index + 1;
    const parts = [(lines[index] ?? "").trim()];
    if (parts[0] === "" || parts[0]?.startsWith("#")) continue;
    if (++seen > MAX_DIRECTIVES)
      throw badInput(`it has more than ${MAX_DIRECTIVES} commands, the most that allot reads`);
    while (parts.at(-1)?.endsWith("\\") && index + 1 < lines.length)
      parts.push((lines[++index] ?? "").trim());
    let statement = parts.map((part, at) => (at < parts.length - 1 ? part.slice(0, -1) : part)).join("");
    if (/^queue(\s+(?![\s=])|$)/i.test(statement)) {
      const listed = /\([^)]*$/.test(statement.slice(-200));
      if (listed || commands.has("queue")) {
        const what = listed ? "a list of items over several lines" : "a second queue statement";
        reading.notes.push(`line ${line}: ${what} is left out; the request is that of the first job`);
      }
      if (listed) statement = "queue";
      while (listed && index + 1 < lines.length && lines[index]?.trim() !== ")") index++;
      if (!commands.has("queue"))
        commands.set("queue", { line, key: "queue", value: statement.slice(5).trim() });
      late = undefined;
    } else if (commands.has("queue")) late ??= line;
    else {
      collectFailure(reading, line, () => {
        const setting = assignment(statement, line);
        const name = setting.key.toLowerCase();
        // A command may add to its own earlier value.
        const pieces = (setting.value ?? "").split(
          new RegExp(`\\$\\(${name.replace(/\W/g, "\\$&")}\\)`, "i"),
        );
        const earlier = commands.get(name)?.value ?? "";
        grown += (pieces.length - 1) * earlier.length;
        if (grown > 16 * LONGEST_VALUE) throw tooLong();
        commands.set(name, { ...setting, value: pieces.join(earlier) });
      });
    }
  }
  if (late)
    reading.findings.push({
      line: late,
      message: "condor_submit ignores what comes after the last queue",
      hint: "move it above",
    });
  if (!commands.has("queue"))
    reading.findings.push({
      line: null,
      message: "condor_submit refuses a file with no queue statement",
      hint: "end it with queue",
    });
  reportSlips(reading, commands, text.toLowerCase());
  return commands;
}

function assignment(statement: string, line: number): Setting {
  if (/^(if|elif|else|endif|include|use)\b(?!\s*=)|^[\w.+]+\s*@=/i.test(statement)) {
    throw unsupported(
      `allot does not evaluate ${quoted(statement)}`,
      "write the commands out, one on a line",
    );
  }
  const [, key, value = ""] = /^(\+?\w[\w.]{0,200})\s*=(.*)$/s.exec(statement) ?? [];
  if (key === undefined) throw badInput(`${quoted(statement)} is not a submit command`, "write name = value");
  if (value.length > LONGEST_VALUE) throw badInput(`${key} is longer than ${LONGEST_VALUE} characters`);
  return { line, key, value: value.trim() };
}

function reportSlips(reading: Reading, commands: Map<string, Setting>, text: string): void {
  const used = new Set([...text.matchAll(/\$[a-z]{0,16}\((\w+)/g)].map(([, name]) => name));
  const common = COMMON.split(/\s+/);
  for (const [name, { line, key, value = "" }] of commands) {
    if (/^[“”‘’]/.test(value)) {
      reading.findings.push({
        line,
        message: `${key} has curly quotes, which condor_submit does not read as such`,
        hint: "type them again as plain ones",
      });
    }
    if (used.has(name) || common.includes(name) || name === "queue" || /^(\+|my\.)/.test(name)) continue;
    const resource = /^request_?(.*)/.exec(name)?.[1];
    const close = resource
      ? (RESOURCES.find((known) => known.startsWith(resource)) ??
        RESOURCES.find((known) => isSlip(resource, known)))
      : common.find((known) => known.length > 4 && isSlip(name, known));
    if (!close || RESOURCES.includes(resource ?? "")) continue;
    reading.findings.push({
      line,
      message: `condor_submit has no command ${key}, and ignores it`,
      hint: `did you mean ${resource ? "request_" : ""}${close}?`,
    });
  }
}

/** Whether a name is wrong in at most two characters in a row. Underscores are optional in many commands. */
function isSlip(typed: string, name: string): boolean {
  if (typed === name.replaceAll("_", "")) return false;
  let [start, end] = [0, 0];
  const shorter = Math.min(typed.length, name.length);
  while (start < shorter && typed[start] === name[start]) start++;
  while (end < shorter - start && typed.at(-1 - end) === name.at(-1 - end)) end++;
  return Math.max(typed.length, name.length) - start - end <= 2;
}

/** `text` with the file's own macros filled in. Those that vary by job, such as `$(Process)`, stay. */
export function expandMacros(text: string, commands: ReadonlyMap<string, Setting>): string {
  let steps = 0;
  const expand = (part: string, depth: number): string => {
    let length = part.length;
    return part.replace(/(?<!\$)\$\((\w+)(?::([^()]*))?\)/g, (all, name: string, otherwise?: string) => {
      if (name.toUpperCase() === "DOLLAR") return "$";
      const value = commands.get(name.toLowerCase())?.value ?? otherwise;
      if (value === undefined) return all;
      if (depth >= 32 || ++steps > MAX_DIRECTIVES)
        throw badInput(`the macro ${name} refers to itself, or to too many others`);
      const filled = expand(value, depth + 1);
      length += filled.length;
      if (length > LONGEST_VALUE) throw tooLong();
      return filled;
    });
  };
  return expand(text, 0);
}

function tooLong(): Error {
  return badInput(`its macros make a value longer than ${LONGEST_VALUE} characters`);
}
