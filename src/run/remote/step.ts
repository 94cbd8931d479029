import { AllotError } from "../../errors.js";
import type { Env } from "../../host/host.js";
import type { PendingPlan } from "../../plan/pending-plan.js";
import type { Plan } from "../../plan/types.js";
import { tryClient } from "../../schedulers/kit/client.js";
import { srunCall } from "../../schedulers/slurm/launch.js";
import { checkProgram, signalNumber } from "../../system/spawn.js";
import { withVariables } from "../../units/shell.js";
import { taskCommand } from "../instructions.js";
import { superviseTasks } from "../supervise.js";
import type { RunOptions, RunResult, Supervision } from "../types.js";
import { awaitStart } from "./start-timeout.js";

const STARTED = /^(?: *\d+: )?allot-started (\S*) (\S+)\n/gm;
/** What srun says when it is told not to bind, on a cluster where it cannot. */
const NO_BINDING = "srun: cluster configuration lacks support for cpu binding\n";
const FAILED = /^srun: error: \S+: tasks? (\d+)\S*: (?:Exited with exit code (\d+)|(.+))$/m;
/** How srun, in the C library's words, names the signals that commonly end a task. */
const SIGNALS: Record<string, NodeJS.Signals> = {
  Killed: "SIGKILL",
  "Out Of Memory": "SIGKILL",
  Terminated: "SIGTERM",
  Aborted: "SIGABRT",
  "Segmentation fault": "SIGSEGV",
  "Bus error": "SIGBUS",
};

/** What a task under `report` orders says on stderr. */
export function startedLine(host: string, env: Env): string {
  return `allot-started ${env.SLURM_STEP_ID ?? ""} ${host}\n`;
}

/** Starts every task through srun, each as an allot that sets it up and becomes the command. */
export async function runBySrun(
  pending: PendingPlan,
  plan: Plan,
  options: RunOptions,
  env: Env,
  supervision: Supervision,
): Promise<RunResult> {
  checkProgram(["srun"], env);
  const job = pending.live?.detection.job;
  const nodes = plan.nodes.map((node) => {
    const own = plan.tasks.filter(({ host }) => host === node.host);
    return plan.launcher
      ? { ...node, tasks: 1, cpusPerTask: node.cpus }
      : { ...node, cpusPerTask: Math.min(...own.map(({ cpus }) => cpus)) };
  });
  const { args, variables } = srunCall(nodes, {
    label: Boolean(options.prefix),
    wholeJob: nodes.length === job?.hosts.length,
  });
  const command = ["srun", ...args, ...taskCommand(pending, { report: true, outputDir: options.outputDir })];

  const missing = new Set(nodes.map(({ host }) => host));
  const timeout = awaitStart(supervision, () => [...missing]);
  let step: string | undefined;
  let first: RunResult | undefined;
  // srun answers TERM by killing the tasks outright, so signals go round it.
  const deliver = (signal: string): boolean => {
    if (step === undefined) return false;
    const name = signal === "SIGTSTP" ? "STOP" : signal.slice(3);
    void tryClient("scancel", [`--signal=${name}`, `${job?.id}.${step}`], { env }).catch(() => {});
    return true;
  };
  const start = { command, env: withVariables(env, variables), rank: null, label: "srun" };
  const result = await superviseTasks([start], timeout.supervision, [], {
    deliver,
    filter(lines) {
      const [, rank, code, words] = (!first && FAILED.exec(lines)) || [];
      const signal = SIGNALS[words?.replace(" (core dumped)", "") ?? ""];
      if (rank)
        first = {
          failedRank: Number(rank),
          exitCode: signal ? 128 + signalNumber(signal) : Number(code ?? 0),
        };
      return lines.replace(NO_BINDING, "").replace(STARTED, (_, id: string, host: string) => {
        step = id;
        missing.delete(host);
        return "";
      });
    },
    // srun's own status is the highest of the tasks', which is that of one that it killed.
    resultOf: (_, status) => ({
      exitCode: status && (first?.exitCode || status),
      failedRank: status ? (first?.failedRank ?? null) : null,
    }),
  }).finally(timeout.cancel);
  if (step === undefined && result.exitCode === 1) {
    throw new AllotError("scheduler", "srun started no task", { hint: `it was given ${args.join(" ")}` });
  }
  return result;
}
