import { variable } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Bound } from "../../node/cpus.js";
import { parseHostList, parseRunLengths } from "../../units/host-list.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import { parseStat } from "../../units/proc-stat.js";
import { checkedRanks, type SchedulerTask } from "../kit/detect.js";

/** One number, which Slurm prints as signed from 26.05. */
const INTERACTIVE_STEP = ["4294967290", "-6"];

/** With use_interactive_step, salloc's shell is a step on the first node. It stands for the whole job, as a batch script does. */
export function isInteractiveStep(host: Host): boolean {
  return INTERACTIVE_STEP.includes(host.env("SLURM_STEP_ID") ?? "");
}

/** The task that srun started, if this is one. A batch script has SLURM_PROCID too, but is one process. */
export function detectStep(
  host: Host,
  name: string,
  onNode: Bound | undefined,
  perTask: Bound | undefined,
): SchedulerTask | undefined {
  const worldSize = variable(host, "SLURM_STEP_NUM_TASKS", parsePositive);
  if (worldSize === undefined || isInteractiveStep(host)) return undefined;
  const hosts = variable(host, "SLURM_STEP_NODELIST", (text) => parseHostList(text, "SLURM_STEP_NODELIST"));
  const rank = variable(host, "SLURM_PROCID", parseWhole);
  if (rank === 0 && inheritedByBatch(host)) return undefined;

  const counts = variable(host, "SLURM_STEP_TASKS_PER_NODE", parseRunLengths);
  const place = hosts?.includes(name) ? hosts.indexOf(name) : variable(host, "SLURM_NODEID", parseWhole);
  const ranks = checkedRanks(host, "SLURM_PROCID, SLURM_LOCALID and SLURM_STEP_TASKS_PER_NODE", {
    rank,
    localRank: variable(host, "SLURM_LOCALID", parseWhole),
    worldSize,
    localWorldSize:
      counts?.[place ?? 0] ??
      host.env("SLURM_GTIDS")?.split(",").length ??
      (hosts?.length === 1 ? worldSize : undefined),
  });
  if (!ranks) return undefined;

  // srun did not inherit --cpus-per-task from 22.05 to 23.11, so that variable can overstate.
  const tasks = ranks.localWorldSize;
  const split = onNode && {
    value: onNode.value / tasks,
    source: tasks > 1 ? `${onNode.source} ÷ ${tasks} tasks` : onNode.source,
  };
  const cpus = perTask && !(split && split.value < perTask.value) ? perTask : split;
  const nodeRank = parseWhole(host.env("SLURM_NODEID") ?? "");
  return { ...ranks, nodeRank, step: host.env("SLURM_STEP_ID") ?? "", headHost: hosts?.[0], cpus };
}

/** A job submitted from inside a task keeps that task's SLURM_STEP_* variables. */
function inheritedByBatch(host: Host): boolean {
  if (host.env("ENVIRONMENT") !== "BATCH") return false;
  const [ofStep, current] = [host.env("SLURM_STEP_TASKS_PER_NODE"), host.env("SLURM_TASKS_PER_NODE")];
  const parent = parseStat(host.read(`/proc/${Number(host.env("SLURM_TASK_PID"))}/stat`))?.parent;
  const title = /^slurmstepd: \[[^\]]*/.exec((parent && host.read(`/proc/${parent}/cmdline`)) || "")?.[0];
  return title ? title.includes(".batch") : Boolean(ofStep && current && ofStep !== current);
}
