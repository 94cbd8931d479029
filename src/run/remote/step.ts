import { AllotError } from "../../errors.js";
import type { Job } from "../../job/types.js";
import { tryClient } from "../../schedulers/kit/client.js";
import type { StepLauncher } from "../../schedulers/kit/launch.js";
import { LAUNCHING } from "../../schedulers/tables/launch.js";
import { checkProgram } from "../../system/programs.js";
import { type Env, withVariables } from "../../units/env.js";
import { taskCommand } from "../instructions.js";
import type { ReadyRun } from "../prepare.js";
import { type Remote, superviseTasks } from "../supervise.js";
import type { RunResult, Supervision } from "../types.js";
import { awaitStart } from "./start-timeout.js";

const STARTED = /^(?: *\d+: )?allot-started (\S*) (\S+)\n/gm;

/** What a task that was told to `report` says on stderr. */
export function startedLine({ scheduler, host }: Job, env: Env): string {
  return `allot-started ${LAUNCHING[scheduler].step?.stepId(env) ?? ""} ${host}\n`;
}

/** Starts every task through the scheduler's launcher, each as an allot that sets it up and becomes the command. */
export async function runAsStep(
  launcher: StepLauncher,
  { pending, plan, options, env, host, detection: { job, allocation } }: ReadyRun,
  supervision: Supervision,
): Promise<RunResult> {
  const { program } = launcher;
  checkProgram([program], env);
  const nodes = plan.nodes.map((node) => {
    const own = plan.tasks.filter(({ host }) => host === node.host);
    return plan.launcher
      ? { ...node, tasks: 1, cpusPerTask: node.cpus }
      : { ...node, cpusPerTask: Math.min(...own.map(({ cpus }) => cpus)) };
  });
  const { args, variables } = launcher.call(nodes, {
    label: Boolean(options.prefix),
    wholeJob: nodes.length === job.hosts.length,
    host,
    allocation,
  });
  const command = [program, ...args, ...taskCommand(pending, { report: true, outputDir: options.outputDir })];

  const missing = new Set(nodes.map(({ host }) => host));
  const timeout = awaitStart(supervision, () => [...missing]);
  let step: string | undefined;
  let first: ReturnType<StepLauncher["failureIn"]>;
  const remote: Remote = {
    deliver(signal) {
      if (step === undefined) return false;
      const [client = "", ...words] = launcher.signalCommand(
        `${job.id}`,
        step,
        signal === "SIGTSTP" ? "STOP" : signal.slice(3),
      );
      void tryClient(client, words, { env }).catch(() => {});
      return true;
    },
    filter(lines) {
      first ??= launcher.failureIn(lines);
      return launcher.withoutNoise(lines).replace(STARTED, (_, id: string, host: string) => {
        step = id;
        missing.delete(host);
        return "";
      });
    },
    // The launcher's own status is the highest of the tasks', which is that of one that it killed.
    resultOf: (_, status) => ({
      exitCode: status && (first?.status || status),
      failedRank: status ? (first?.rank ?? null) : null,
    }),
  };
  const start = { command, env: withVariables(env, variables), rank: null, label: program };
  const result = await superviseTasks([start], timeout.supervision, { remote }).finally(timeout.cancel);
  if (step === undefined && result.exitCode === 1) {
    throw new AllotError("scheduler", `${program} started no task`, {
      hint: `it was given ${args.join(" ")}`,
    });
  }
  return result;
}
