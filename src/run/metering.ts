// Inside a submitted job, each task starts under a reaper, and each further node gets a sampler.

import type { Detection } from "../job/job.js";
import type { PendingPlan } from "../plan/pending-plan.js";
import type { Plan } from "../plan/types.js";
import { appendToLog, logOfNode, METER_VARIABLE, meterValue, parseMeterValue } from "../system/meter/log.js";
import { MARK_VARIABLE } from "../system/process-tree.js";
import { reaperAbove, underReaper } from "../system/reaper.js";
import { roleCommand } from "../system/role.js";
import { startProcess } from "../system/spawn.js";
import { type Env, pickVariables } from "../units/env.js";
import type { TaskStart } from "./types.js";

interface MeteredRun {
  env: Env;
  detection: Detection;
  pending: PendingPlan;
  plan: Plan;
  instructed: boolean;
}

/** `pid` is the process that starts the tasks, or becomes the only one. */
export function metered(starts: readonly TaskStart[], ready: MeteredRun, pid: number): TaskStart[] {
  const { env, detection, plan, instructed } = ready;
  const given = parseMeterValue(env[METER_VARIABLE]);
  const above = given && reaperAbove(pid);
  if (!given || above?.kind === "task") return [...starts];
  // Whoever started a lone task may signal it by its pid, which would be the reaper's. Passing that on takes a process
  // more, which is spent only on the tasks that allot had a scheduler start.
  if (starts.length === 1 && !instructed && !above?.isParent) return [...starts];

  const node = detection.job.host;
  const log = node === given.node ? given.log : logOfNode(given.log, node);
  const mark = meterValue(node, log);
  if (!above) appendToLog(log, { started: starts.length });
  if (node !== given.node && (detection.job.localRank === 0 || starts.length > 1))
    startNodeSampler(mark, ready);
  return starts.map((start) => {
    const isRank = !plan.launcher && plan.worldSize > 1;
    const options = {
      kind: "task",
      log,
      nested: above && true,
      rank: isRank ? (start.rank ?? undefined) : undefined,
      keepsErrors: isRank && !start.file,
      relaysSignals: instructed && starts.length === 1,
    } as const;
    return { ...start, ...underReaper(start.command, { ...start.env, [METER_VARIABLE]: mark }, options) };
  });
}

/** It ends by itself with the node's last task. */
function startNodeSampler(mark: string, { env, detection, pending }: MeteredRun): void {
  const devices = pending.layout.handsOutGpus ? (detection.devices ?? []) : [];
  // Without the marks, it is neither measured nor ended as one of the tasks.
  const own = pickVariables(
    env,
    (name) => name !== METER_VARIABLE && name !== MARK_VARIABLE && name !== "ALLOT_LEASE",
  );
  const sampler = roleCommand("meter", [mark, JSON.stringify(devices)], own);
  startProcess(sampler.command, {
    env: sampler.env,
    cwd: "/",
    ownGroup: true,
    stdio: ["ignore", "ignore", "ignore"],
  }).unref();
}
