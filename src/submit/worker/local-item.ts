import type { Env, Host } from "../../host/host.js";
import type { Detection } from "../../job/job.js";
import type { HeldLease } from "../../lease/take.js";
import { planJob } from "../../plan/plan.js";
import type { PlanOptions } from "../../plan/types.js";
import type { RequestFields } from "../../request/fields.js";
import { fullShapeOf } from "../../request/shape.js";
import { self } from "../../system/self.js";
import { withVariables } from "../../units/shell.js";
import { afterSetup, runWords, scriptWords, threadsOf } from "../record/item-command.js";
import type { SubmissionState } from "../record/submission.js";
import type { ItemLaunch } from "./run-item.js";

export type ItemStart = Pick<ItemLaunch, "words" | "env" | "warnings">;

interface Granted {
  submission: SubmissionState;
  host: Host;
  detection: Detection;
  lease: HeldLease;
  request: RequestFields;
  cpus: number;
  command: string[];
  env: Env;
}

/** How a local item starts. One plain task is planned here, since a start of Node for each would slow a sweep. */
export function startOf({
  submission,
  host,
  detection,
  lease,
  request,
  cpus,
  command,
  env: given,
}: Granted): ItemStart {
  const { record, spool } = submission;
  const env = withVariables(given, lease.variables);
  const { tasks } = fullShapeOf(request);
  if (record.script || (tasks === 1 && !record.framework && record.setup.length === 0)) {
    const threads = threadsOf(record, request) as PlanOptions["threads"];
    const options = { cpus, threads, ...(!record.script && { command }) };
    const plan = planJob(host, detection, options, env, lease.devices);
    const [task] = plan.tasks;
    if (task && plan.tasks.length === 1 && !plan.launcher) {
      const words = record.script ? afterSetup(record, [...scriptWords(record, spool), ...command]) : command;
      return { words, env: withVariables(env, task.env), warnings: [...lease.warnings, ...plan.warnings] };
    }
  }
  const { front, frontEnv } = self();
  const words = [front, ...runWords(record, request, countsOf(request, cpus)), ...command];
  return { words: afterSetup(record, words), env: { ...env, ...frontEnv }, warnings: lease.warnings };
}

/** The flags that tell `allot run` what a scheduler would have. */
export function countsOf(request: RequestFields, cpus?: number): string[] {
  const { tasks, cpusPerNode, cpusPerTask, gpusPerNode } = fullShapeOf(request);
  const counted = request.tasks ?? request.tasksPerNode;
  return [
    ...["--cpus", `${cpus ?? cpusPerNode}`],
    ...(counted ? ["--tasks", `${tasks}`] : []),
    ...(request.cpusPerTask ? ["--cpus-per-task", `${cpusPerTask}`] : []),
    ...["--gpus", `${gpusPerNode}`],
  ];
}
