import type { UserFile } from "../host/user-file.js";
import type { Profile } from "../request/profile.js";
import type { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import type { Scheduler } from "../units/scheduler.js";
import { count } from "../units/words.js";
import type { Finding, Reading } from "./kit/parse.js";
import type { Parser } from "./kit/parser.js";
import { examine } from "./parse.js";
import { isProgram, LAUNCHING, MPIRUN } from "./tables/launch.js";
import { allMarkers, PARSERS } from "./tables/parse.js";

export interface Checked {
  /** Whose rules were applied; `null` for a request file, or a script with no directives. */
  scheduler: Scheduler | null;
  /** In the order of their lines. */
  findings: Finding[];
  /** What could not be checked. */
  notes: string[];
}

const THREADS = /\b((?:OMP|MKL|OPENBLAS|JULIA)_NUM_THREADS)[= ]["']?(\d+)/g;

const MOST_THREAD_FINDINGS = 1000;

/** What a scheduler would refuse in a file, or pass over in silence. */
export function check(file: UserFile, profile: Profile, prefer?: Scheduler | null): Checked {
  const { scheduler, request, body, reading } = examine(file, profile, prefer);
  const findings = [...reading.findings];
  const notes = scheduler ? [] : [...reading.aboutFile, ...reading.notes];
  notes.push(...reading.remarks.map(({ line, message }) => `line ${line}: ${message}`));
  const explained = new Set(
    findings.filter(({ message }) => message.includes("does not expand")).map(({ line }) => line),
  );
  for (const { line, error } of reading.failures) {
    if (error.code !== "bad-input")
      notes.push(`${line ? `line ${line} ` : "part of it "}is not checked: ${error.message}`);
    else if (!explained.has(line)) findings.push({ line, message: error.message, hint: error.hint });
  }
  const parser = scheduler && scheduler !== "local" ? PARSERS[scheduler] : undefined;
  if (parser ? !parser.parseDocuments : body !== "") findings.push(...savedBadly(file, parser));
  // After a failure the counts may be incomplete, but a count of CPUs that was read is still right.
  const counted = reading.failures.length === 0 || request.cpusPerTask !== undefined;
  const threads = scheduler && counted ? tooManyThreads(file.text, request, scheduler, reading) : [];
  // A manifest's reading says nothing of its CPUs.
  if (reading.cpus !== "unsaid" || parser?.parseDocuments)
    findings.push(...threads.slice(0, MOST_THREAD_FINDINGS));
  else if (threads[0])
    notes.push(
      `line ${threads[0].line} sets several threads, and the header names no CPUs, so the site decides how many there are`,
    );
  return {
    scheduler,
    findings: findings.sort((a, b) => (a.line ?? Infinity) - (b.line ?? Infinity) || 0),
    notes,
  };
}

function savedBadly({ encoding, bom, crlfLine }: UserFile, parser: Parser | undefined): Finding[] {
  const findings: Finding[] = [];
  const hint = "save it as UTF-8 without a byte-order mark";
  if (encoding === "utf-16")
    findings.push({ line: 1, message: "the file is in UTF-16, which no scheduler reads", hint });
  else if (bom)
    findings.push({
      line: 1,
      message: "the file starts with a byte-order mark, which spoils its first line",
      hint,
    });
  if (crlfLine && parser?.crlf !== "read") {
    const effect = parser?.crlf === "refused" ? "the scheduler refuses" : "breaks the script's commands";
    findings.push({
      line: crlfLine,
      message: `lines end in CRLF, which ${effect}`,
      hint: "save it with Unix line ends, or run dos2unix",
    });
  }
  return findings;
}

function tooManyThreads(text: string, request: Resources, scheduler: Scheduler, reading: Reading): Finding[] {
  // The script does not say how many CPUs a whole node has.
  if (request.exclusive) return [];
  const { cpusPerTask, cpusPerNode, tasksPerNode } = fullShapeOf(request);
  // Without a launcher, the script's one process may use the CPUs of all the node's tasks.
  const shared =
    reading.cpus !== "slots" &&
    tasksPerNode > 1 &&
    (request.cpusPerTask !== undefined || startsTasks(text, scheduler));
  const markers = allMarkers();
  const cpus = shared ? cpusPerTask : cpusPerNode;
  return text.split("\n").flatMap((line, index) => {
    if (!line.includes("_NUM_THREADS")) return [];
    const active = markers.some((marker) => line.startsWith(marker))
      ? line
      : (line.split(/(?:^|\s)#/, 1)[0] ?? "");
    return [...active.matchAll(THREADS)]
      .filter(([, , threads]) => Number(threads) > cpus)
      .map(([, name, threads]) => ({
        line: index + 1,
        message: `${name} is ${threads}, but ${shared ? "each task" : "the job"} asks for ${count(cpus, "CPU")}`,
        hint: "lower it, ask for more CPUs, or let allot run set it",
      }));
  });
}

function startsTasks(text: string, scheduler: Scheduler): boolean {
  const launchers = [MPIRUN, ...LAUNCHING[scheduler].launchers];
  const words = new Set(text.match(/\w+/g));
  return (
    /\ballot run\b/.test(text) ||
    [...words].some((word) => launchers.some((launcher) => isProgram(launcher, word)))
  );
}
