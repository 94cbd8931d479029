import { variable } from "../host/host.js";
import type { Host } from "../host/types.js";
import { checkedRanks, type Ranks } from "../schedulers/kit/detect.js";
import { parsePositive, parseWhole } from "../units/numbers.js";

/** What an outer allot gave this process. */
export interface OwnTask extends Ranks {
  cpus: number;
  /** `cpus` is only its cards' share, and a run inside it may ask for up to this many. */
  unsharedCpus?: number | undefined;
  headHost: string | undefined;
  port: number | undefined;
  /** The launches that it had already taken into account. */
  signatures: string[];
}

/** How a plan tells a task its share. `readOwnTask` reads it back. */
export function taskVariables(
  task: OwnTask & { headHost: string; port: number },
  scope: string,
): Record<string, string> {
  return {
    ALLOT_RANK: `${task.rank}`,
    ALLOT_LOCAL_RANK: `${task.localRank}`,
    ALLOT_WORLD_SIZE: `${task.worldSize}`,
    ALLOT_LOCAL_WORLD_SIZE: `${task.localWorldSize}`,
    ALLOT_CPUS: `${task.cpus}`,
    ...(task.unsharedCpus && { ALLOT_UNSHARED_CPUS: `${task.unsharedCpus}` }),
    ALLOT_HEAD_HOST: task.headHost,
    ALLOT_PORT: `${task.port}`,
    ALLOT_SCOPE: [scope, ...task.signatures].join(" "),
  };
}

/** A task's variables also reach the jobs and steps that it starts, where they no longer hold: hence the scope. */
export function readOwnTask(host: Host, scope: string): OwnTask | undefined {
  const [theirs, ...signatures] = host.env("ALLOT_SCOPE")?.split(" ") ?? [];
  if (theirs !== scope) return undefined;
  const cpus = variable(host, "ALLOT_CPUS", parsePositive);
  const ranks = checkedRanks(host, "ALLOT_RANK and ALLOT_WORLD_SIZE", {
    rank: variable(host, "ALLOT_RANK", parseWhole),
    localRank: variable(host, "ALLOT_LOCAL_RANK", parseWhole),
    worldSize: variable(host, "ALLOT_WORLD_SIZE", parsePositive),
    localWorldSize: variable(host, "ALLOT_LOCAL_WORLD_SIZE", parsePositive),
  });
  if (!ranks || !cpus) return undefined;
  return {
    ...ranks,
    cpus,
    unsharedCpus: variable(host, "ALLOT_UNSHARED_CPUS", parsePositive),
    signatures,
    headHost: host.env("ALLOT_HEAD_HOST"),
    port: variable(host, "ALLOT_PORT", parsePort),
  };
}

export function parsePort(text: string): number | undefined {
  const port = parsePositive(text);
  return port && port < 65_536 ? port : undefined;
}
