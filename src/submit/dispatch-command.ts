import type { Env, Host } from "../host/host.js";
import { self } from "../host/self.js";
import type { Detection } from "../job/job.js";
import type { RunLease } from "../lease/for-run.js";
import { planJob } from "../plan/plan.js";
import type { PlanOptions } from "../plan/types.js";
import type { RequestFields } from "../request/fields.js";
import { layoutOf } from "../request/shape.js";
import { withVariables } from "../units/shell.js";
import { afterSetup, runWords, scriptWords, threadsOf } from "./command.js";
import type { Launch } from "./launch.js";
import type { Tracked } from "./tracked.js";

export type Start = Pick<Launch, "words" | "env" | "warnings">;

interface Granted {
  job: Tracked;
  host: Host;
  found: Detection;
  lease: RunLease;
  request: RequestFields;
  cpus: number;
  command: string[];
  env: Env;
}

/** How a local item starts. One plain task is planned here, since a start of Node for each would slow a sweep. */
export function startOf({ job, host, found, lease, request, cpus, command, env: given }: Granted): Start {
  const { record, spool } = job;
  const env = withVariables(given, lease.variables);
  const { tasks } = layoutOf(request);
  if (record.script || (tasks === 1 && !record.framework && record.setup.length === 0)) {
    const threads = threadsOf(record, request) as PlanOptions["threads"];
    const options = { cpus, threads, ...(!record.script && { command }) };
    const plan = planJob(host, found, options, env, lease.devices);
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
  const { tasks, cpusPerNode, cpusPerTask, gpusPerNode } = layoutOf(request);
  const counted = request.tasks ?? request.tasksPerNode;
  return [
    ...["--cpus", `${cpus ?? cpusPerNode}`],
    ...(counted ? ["--tasks", `${tasks}`] : []),
    ...(request.cpusPerTask ? ["--cpus-per-task", `${cpusPerTask}`] : []),
    ...["--gpus", `${gpusPerNode}`],
  ];
}
