// A start of Node for each item would slow a sweep, so one plain task is planned here, as `allot run` would plan it.

import type { Host } from "../../host/types.js";
import type { Detection } from "../../job/job.js";
import type { Device } from "../../node/gpu.js";
import { pendingForJob } from "../../plan/pending-plan.js";
import { finishPlan } from "../../plan/plan.js";
import type { PlanOptions } from "../../plan/types.js";
import { leaseNeeded } from "../../run/lease-needed.js";
import { type Env, withVariables } from "../../units/env.js";

export interface LoneTask {
  env: Env;
  warnings: string[];
}

/**
 * `options` are what `allot run` would be told, with the command. `held` are cards that the caller has leased.
 * `undefined` for all that needs `allot run` itself. It throws what that would refuse.
 */
export function planLoneTask(
  { host, detection }: { host: Host; detection: Detection },
  options: Omit<PlanOptions, "request">,
  env: Env,
  held?: readonly Device[],
): LoneTask | undefined {
  const { tasks = 1, framework, bind } = options;
  if (tasks !== 1 || framework || bind) return undefined;
  if (!held && leaseNeeded(options, detection, env)) return undefined;
  const counted = held ? { ...options, gpus: held.length, gpusPerNode: undefined } : options;
  const pending = pendingForJob(host, detection, counted, env, held && { devices: held });
  const plan = finishPlan(pending, held);
  const [task] = plan.tasks;
  if (!task || plan.tasks.length > 1 || plan.launcher) return undefined;
  if (!held && pending.start !== "here" && pending.start !== "started") return undefined;
  return { env: withVariables(env, task.env), warnings: plan.warnings };
}
