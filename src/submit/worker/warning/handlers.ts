// Which of a job's processes are to have its warning: those that handle it on purpose, and each only once.

import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { WARNING_SIGNALS } from "../../../request/signal.js";
import { isProgram, LAUNCHERS, LAUNCHING } from "../../../schedulers/tables/launch.js";
import { readOrEmpty, tailOf } from "../../../system/files.js";
import { procFile } from "../../../system/process-id.js";
import type { ProcessTable } from "../../../system/process-table.js";
import { servesReaper } from "../../../system/reaper.js";
import { isAllot } from "../../../system/role.js";
import { groupBy } from "../../../units/group.js";
import { MiB } from "../../../units/memory.js";
import type { ProcStat } from "../../../units/proc-stat.js";

/**
 * `alone`: it gets the signal, and whether its children hear of it is up to it.
 * `also`: it gets the signal, and so may they. `last`: it gets the signal if none of them does.
 */
type Handling = "none" | "alone" | "also" | "last";

/** They catch a signal only to pass it on, to processes that may have no handler. */
const WRAPPERS =
  /^(timeout|tini|dumb-init|uv|pixi|poetry|conda|(micro)?mamba|orted|prted|hydra_pmi_proxy|torch\.distributed\.(run|launch))$/;
const SHELLS = /^(ba|da|z|k|mk|a|t?c)?sh$/;
/** What these programs catch whether or not their script has asked for it. */
const CAUGHT_UNASKED: [program: RegExp, signals: RegExp][] = [
  [/^(node|nodejs|bun)$/, /USR1|INT|TERM/],
  [/^ruby[\d.]*$/, /HUP|INT|QUIT|ALRM|USR|TERM/],
  [/^java$/, /USR2/],
];
/** SIGVTALRM and SIGXFSZ. Whatever catches both catches everything, as Go does, and bash for an EXIT trap. */
const CATCH_ALL = [26, 25];
/** PyTorch's name for a DataLoader's worker, which catches TERM only to die of it. */
const DATA_WORKER = "pt_data_worker";

/** `name` has no SIG. Those in `told` have had it, and may since have taken their handler away. */
export function handlersOf(name: string, processes: ProcessTable, told: ReadonlySet<number>): number[] {
  const children = groupBy(processes, ([, { parent }]) => parent);
  const under = ([pid, stat]: [number, ProcStat]): number[] => {
    const found = handlingOf(name, pid, stat, processes.get(stat.parent));
    const handling = found === "none" && told.has(pid) ? "alone" : found;
    if (handling === "alone") return [pid];
    const below = (children.get(pid) ?? []).flatMap(under);
    return handling === "also" || (handling === "last" && below.length === 0) ? [pid, ...below] : below;
  };
  return [...processes].filter(([, { parent }]) => !processes.has(parent)).flatMap(under);
}

function handlingOf(name: string, pid: number, stat: ProcStat, parent: ProcStat | undefined): Handling {
  const number = WARNING_SIGNALS[name] ?? 0;
  const isInherited = !stat.hasExecuted && parent !== undefined && catches(parent, number);
  if (!catches(stat, number) || isInherited || stat.name === DATA_WORKER) return "none";
  const words = procFile(pid, "cmdline", "utf8").split("\0");
  if (servesReaper(stat) || isAllot(pid, stat) || onlyPassesOn(words)) return "none";

  const program = basename(words[0] ?? "").replace(/^-/, "");
  const catchesAll = CATCH_ALL.every((each) => catches(stat, each));
  const signal = `(?:\\b(?:SIG)?${name}\\b|[ -]${number}\\b)`;
  if (SHELLS.test(program)) {
    const script = scriptOf(pid, words);
    const mayBeUnasked = catchesAll || name === "INT";
    // A trap's action may span lines, so the last of them counts too.
    const isTrapped = new RegExp(`(?:\\btrap\\b.*|^\\s*['"][\\w ]*?)${signal}`, "im").test(script);
    if (mayBeUnasked && !isTrapped) return "none";
    // A shell runs its trap only once the command in its foreground has ended.
    return new RegExp(`(?:kill|cancel)\\b.*${signal}`, "i").test(script) ? "alone" : "also";
  }
  if (CAUGHT_UNASKED.some(([programs, signals]) => programs.test(program) && signals.test(name)))
    return scriptOf(pid, words).includes(name) ? "alone" : "none";
  return catchesAll ? "last" : "alone";
}

function catches({ caught }: ProcStat, signal: number): boolean {
  return ((caught >>> (signal - 1)) & 1) === 1;
}

/** A launcher or a wrapper, also as an interpreter's script or module. */
function onlyPassesOn(words: readonly string[]): boolean {
  const [first = "", ...rest] = words;
  const script = /^python/.test(basename(first)) ? rest.find((word) => !word.startsWith("-")) : undefined;
  const program = basename(script ?? first);
  // A launcher's helpers are named after it.
  const [family = ""] = program.split("-");
  return (
    WRAPPERS.test(program) ||
    LAUNCHERS.some((launcher) => !launcher.onlyWithCount && isProgram(launcher, family)) ||
    Object.values(LAUNCHING).some(({ remoteShell }) => remoteShell?.program === program)
  );
}

/** An interpreter's arguments, and the file that the first of them names. */
function scriptOf(pid: number, words: readonly string[]): string {
  const named = words.slice(1).find((word) => !word.startsWith("-")) ?? "";
  // bash keeps its script open, which still leads to it after a cd.
  const paths = [resolve(`/proc/${pid}/cwd`, named), `/proc/${pid}/fd/255`];
  const texts = paths.map((path) => readOrEmpty(() => (statSync(path).isFile() ? tailOf(path, MiB) : "")));
  return [...words, ...texts].join("\n");
}
