// Which of a job's processes are to have its warning: those that handle it on purpose, and each only once.

import { readlinkSync } from "node:fs";
import { basename } from "node:path";
import { WARNING_SIGNALS } from "../../../request/signal.js";
import { isProgram, LAUNCHERS, LAUNCHING } from "../../../schedulers/tables/launch.js";
import { readOrEmpty } from "../../../system/files.js";
import { procFile } from "../../../system/process-id.js";
import type { ProcessTable } from "../../../system/process-table.js";
import { servesReaper } from "../../../system/reaper.js";
import { isAllot } from "../../../system/role.js";
import { groupBy } from "../../../units/group.js";
import type { ProcStat } from "../../../units/proc-stat.js";
import {
  namesSignal,
  programPassesOn,
  scriptOf,
  shellPassesOn,
  shellScriptOf,
  trapsSignal,
} from "./script-text.js";

/**
 * `alone`: it gets the signal, and whether its children hear of it is up to it.
 * `also`: it gets the signal, and so may they. `last`: it gets the signal if none of them does.
 */
type Handling = "none" | "alone" | "also" | "last";

/** They catch a signal only to pass it on, to processes that may have no handler. */
const WRAPPERS =
  /^(timeout|tini|dumb-init|uv|pixi|poetry|conda|(micro)?mamba|orted|prted|hydra_pmi_proxy|torch\.distributed\.(run|launch))$/;
const SHELLS = /^((ba|da|z|k|mk|a|t?c)?sh|busybox)(\W|\d|$)/;
const INTERPRETERS = /^(python|perl|ruby|node|bun|java$|R$)/;
/** What these catch whether or not their script has asked for it, and how they are treated if it has not. */
const CAUGHT_UNASKED: [program: RegExp, signals: RegExp, otherwise: Handling][] = [
  [/^(node|bun)/, /USR1|INT|TERM/, "none"],
  [/^ruby/, /HUP|INT|QUIT|ALRM|USR|TERM/, "none"],
  [/^java/, /USR2/, "none"],
  [/^R$/, /USR/, "none"],
  // A library may be waiting for its KeyboardInterrupt.
  [/^python/, /INT/, "last"],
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

  // A program may have overwritten its command line, as npm does.
  const program = basename(readOrEmpty(() => readlinkSync(`/proc/${pid}/exe`)) || (words[0] ?? ""));
  const catchesAll = CATCH_ALL.every((each) => catches(stat, each));
  if (SHELLS.test(program)) {
    const script = shellScriptOf(pid, words);
    if ((catchesAll || name === "INT") && !trapsSignal(script, name)) return "none";
    // A shell runs its trap only once the command in its foreground has ended.
    return shellPassesOn(script, name) ? "alone" : "also";
  }
  if (!INTERPRETERS.test(program)) return catchesAll ? "last" : "alone";
  const script = scriptOf(pid, words);
  const [, , unasked] =
    CAUGHT_UNASKED.find(([programs, signals]) => programs.test(program) && signals.test(name)) ?? [];
  if (unasked && !namesSignal(script, name)) return unasked;
  return programPassesOn(script) ? "alone" : "also";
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
