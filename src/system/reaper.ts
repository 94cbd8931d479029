// Only a process's parent learns its peak memory and exact CPU time, and Node throws both away. So a few lines
// of Perl, which nearly every Linux has, stand between allot and the command, and write its end to the meter's log.
// That is the command's reaper. It does so also if allot has died.

import type { Env } from "../units/env.js";
import type { ProcStat } from "../units/proc-stat.js";
import { statOf } from "./process-id.js";
import { type ProcessTable, readProcessTable, withDescendants } from "./process-table.js";
import { onPath, SYSTEM_PATH } from "./programs.js";
import {
  HIDDEN_PREFIX,
  REAPER_NAMES,
  REAPER_SCRIPT,
  REUSABLE_SCRIPT,
  WITNESS_NAME,
} from "./reaper-script.js";
import { signalPid } from "./signals.js";

export type ReaperKind = keyof typeof REAPER_NAMES;

/** The numbers of wait4, gettimeofday, prctl and rt_sigprocmask. */
const SYSTEM_CALLS: Partial<Record<string, [number, number, number, number]>> = {
  x64: [61, 96, 157, 14],
  arm64: [260, 169, 167, 135],
  riscv64: [260, 169, 167, 135],
  ppc64: [114, 78, 171, 174],
};

export interface ReaperOptions {
  kind: ReaperKind;
  log: string;
  rank?: number;
  /** Its CPU time is part of an outer reaper's. */
  nested?: boolean;
  /** Keep the end of its stderr, which is mixed with other tasks' from here on. */
  keepsErrors?: boolean;
  /** Its parent is a scheduler, which takes it for the task. Otherwise the command leads a group where the reaper would. */
  relaysSignals?: boolean;
  /** For a command that leads its own group: what to do in its parent's place, if that dies. */
  takesOver?: { limitSeconds: number | null; graceSeconds: number };
}

let perl: string | null | undefined;

export function hasReaper(): boolean {
  if (perl === undefined)
    perl =
      (process.platform === "linux" && SYSTEM_CALLS[process.arch] && onPath("perl", { PATH: SYSTEM_PATH })) ||
      null;
  return perl !== null;
}

/** The same start, under a reaper where this machine can have one. */
export function underReaper(
  command: readonly string[],
  env: Env,
  options: ReaperOptions,
): { command: readonly string[]; env: Env } {
  if (!hasReaper()) return { command, env };
  const { kind, log, rank, nested, keepsErrors, relaysSignals, takesOver } = options;
  const fields = JSON.stringify({ kind, rank, nested }).slice(1, -1);
  const numbers = [
    ...(SYSTEM_CALLS[process.arch] ?? []).slice(0, 3),
    Number(keepsErrors ?? 0),
    Number(relaysSignals ?? 0),
    Math.ceil(takesOver?.limitSeconds ?? 0),
    takesOver?.graceSeconds ?? 0,
  ];
  const hidden = Object.entries(env).map(([name, value]) => [
    name.startsWith("PERL") ? HIDDEN_PREFIX + name : name,
    value,
  ]);
  return {
    command: [
      `${perl}`,
      "-e",
      REAPER_SCRIPT,
      "--",
      REAPER_NAMES[kind],
      log,
      fields,
      ...numbers.map(String),
      ...command,
    ],
    env: { ...Object.fromEntries(hidden), PERL_SKIP_LOCALE_INIT: "1" },
  };
}

/** The start of a reaper for many items, where this machine can have one. */
export function reusableReaperStart(idleSeconds: number): { command: string[]; env: Env } | undefined {
  if (!hasReaper()) return undefined;
  const numbers = [...(SYSTEM_CALLS[process.arch] ?? []), idleSeconds].map(String);
  return {
    command: [`${perl}`, "-e", REUSABLE_SCRIPT, "--", ...numbers],
    env: { PERL_SKIP_LOCALE_INIT: "1" },
  };
}

export function reaperKind(stat: ProcStat | undefined): ReaperKind | undefined {
  return (["item", "task"] as const).find((kind) => REAPER_NAMES[kind] === stat?.name);
}

/** A reaper or its witness, which do none of the work. */
export function servesReaper(stat: ProcStat): boolean {
  return reaperKind(stat) !== undefined || stat.name === WITNESS_NAME;
}

/** These processes, and the commands of those that are reapers. */
export function withCommands(table: ProcessTable, pids: readonly number[]): ProcessTable {
  return withDescendants(table, pids, (_, parent) => reaperKind(parent) !== undefined);
}

/** To one process: this one, or the command that it stands for if it is a reaper. */
export function signalCommand(pid: number, signal: NodeJS.Signals): void {
  const below = reaperKind(statOf(pid)) ? [...withCommands(readProcessTable(), [pid])] : [];
  const [command = pid] = below.find(([, stat]) => !servesReaper(stat)) ?? [];
  signalPid(command, signal);
}

/** The nearest reaper above a process, and whether that is its parent. */
export function reaperAbove(pid: number): { kind: ReaperKind; isParent: boolean } | undefined {
  let stat = statOf(pid);
  for (let isParent = true; stat && stat.parent > 1; isParent = false) {
    stat = statOf(stat.parent);
    const kind = reaperKind(stat);
    if (kind) return { kind, isParent };
  }
  return undefined;
}
