import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { isMaskVariable } from "../../node/vendors.js";
import type { PendingPlan } from "../../plan/pending-plan.js";
import type { TaskLayout } from "../../plan/task-layout.js";
import { LAUNCHING } from "../../schedulers/tables/launch.js";
import { makePrivateDirectories, stateDirectory } from "../../system/files.js";
import { checkProgram } from "../../system/programs.js";
import { type Env, pickVariables } from "../../units/env.js";
import type { Scheduler } from "../../units/scheduler.js";
import { shellLine, shellQuote } from "../../units/shell.js";
import { instructedCommand, type NodeInstructions, taskOptions } from "../instructions.js";
import { type Remote, superviseTasks } from "../supervise.js";
import type { RunOptions, RunResult, Supervision, TaskStart } from "../types.js";
import { withUnbufferedPython } from "../unbuffered.js";
import { followOutput } from "./shared-output.js";
import { awaitStart } from "./start-timeout.js";

// The schedulers' remote shells differ in whether they pass on variables, the directory, signals and
// the exit status. So they only start an allot on each node, and all of those go through a directory
// in the shared home. Each file is there from the start, since NFS remembers that a name was missing.

interface SharedLaunch {
  layout: TaskLayout;
  options: RunOptions;
  command: readonly string[];
  env: Env;
  cwd: string;
  scheduler: Scheduler;
  /** The node that needs no remote shell, or -1. */
  here: number;
}

/** What each node's scheduler says of that node. The head's values must not replace them. */
function isNodesOwn(name: string): boolean {
  const ofScheduler = Object.values(LAUNCHING).some(({ remoteShell }) =>
    remoteShell?.nodeVariables.test(name),
  );
  return (
    ofScheduler || isMaskVariable(name) || /^(TMP|TMPDIR|HOSTNAME|HOST|ALLOT_LEASE|ALLOT_SYSROOT)$/.test(name)
  );
}

const POLL_MS = 200;

/** Starts an allot on each of the plan's nodes, which starts that node's tasks. */
export async function runByAgents(
  pending: PendingPlan,
  options: RunOptions,
  env: Env,
  supervision: Supervision,
): Promise<RunResult> {
  const { job, allocation } = pending.live?.detection ?? {};
  const remoteShell = job && LAUNCHING[job.scheduler].remoteShell;
  if (!job || !remoteShell || !allocation) {
    throw new AllotError(
      "unsupported",
      `${job?.scheduler} has no launcher that reaches the job's other nodes`,
      { hint: "add --tasks 1" },
    );
  }
  const { layout, here } = pending;
  checkProgram([remoteShell.program], env);
  const { prefix, outputDir, graceSeconds } = options;
  const own = { ...taskOptions(pending.options), prefix, outputDir, graceSeconds };
  const reach = layout.nodes.map(({ host }, node) =>
    node === here ? [] : [remoteShell.program, ...remoteShell.args(host, allocation)],
  );
  // The scheduler set them for this node's CPUs.
  const presets = LAUNCHING[job.scheduler].presetThreads?.filter(pending.inherited.replaceable) ?? [];
  const directory = writeLaunch({
    layout,
    options: own,
    command: pending.options.command ?? [],
    // A node's only task shares its agent's output, which is collected here.
    env: withUnbufferedPython(pickVariables(env, (name) => !presets.includes(name))),
    cwd: process.cwd(),
    scheduler: job.scheduler,
    here,
  });
  const starts = layout.nodes.map(({ host }, node): TaskStart => {
    const script = join(directory, `${node}.sh`);
    const files =
      remoteShell.losesOutput && node !== here ? [1, 2].map((fd) => join(directory, `${node}.fd${fd}`)) : [];
    for (const file of files) writeFileSync(file, "");
    const redirects = files.map((file, at) => ` ${at + 1}>>${shellQuote(file)}`).join("");
    writeFileSync(script, `exec ${shellLine(instructedCommand({ directory, node }, ["-"]))}${redirects}\n`);
    return {
      command: [...(reach[node] ?? []), "/bin/sh", script],
      remoteOutput: files.map(followOutput),
      env,
      rank: null,
      label: `the start on ${host}`,
    };
  });

  const reportOf = (node: number): string[] => lines(join(directory, `${node}.report`));
  const timeout = awaitStart(supervision, () =>
    layout.nodes.filter((_, node) => reportOf(node).length === 0).map(({ host }) => host),
  );
  const over = new Set<number>();
  const remote: Remote = {
    deliver(signal) {
      appendFileSync(join(directory, "signals"), `${signal}\n`);
      return true;
    },
    // pbsdsh can miss the end of its task. The second look leaves the agent time to close its output.
    isOver(node) {
      const wasOver = over.has(node);
      if (starts[node]?.remoteOutput?.length && reportOf(node).length > 1) over.add(node);
      return wasOver;
    },
    resultOf(node, status) {
      for (const source of starts[node]?.remoteOutput ?? []) source.close();
      const [, result] = reportOf(node);
      return result ? JSON.parse(result) : { exitCode: status || 125, failedRank: null };
    },
  };
  try {
    return await superviseTasks(starts, timeout.supervision, { remote });
  } finally {
    timeout.cancel();
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
  }
}

function writeLaunch(launch: SharedLaunch): string {
  const parent = join(stateDirectory(launch.env), "launches");
  try {
    makePrivateDirectories(parent);
    const directory = mkdtempSync(`${parent}/`);
    writeFileSync(join(directory, "brief.json"), JSON.stringify(launch), { mode: 0o600 });
    for (const name of ["signals", ...launch.layout.nodes.map((_, node) => `${node}.report`)])
      writeFileSync(join(directory, name), "");
    return directory;
  } catch (cause) {
    throw new AllotError("failed", `cannot write what the other nodes need: ${messageOf(cause)}`, {
      hint: "set XDG_STATE_HOME to a directory that all nodes share",
      cause,
    });
  }
}

/** The allot that starts one node's tasks, on instructions from the allot on the first node. */
export interface NodeAgent extends SharedLaunch {
  /** Signals from the head, as `Supervision.onSignal`. */
  onSignal: Supervision["onSignal"];
  report(result: RunResult): void;
}

/** Takes up one node's orders. `env` is what the remote shell gave this process. */
export function joinLaunch({ directory, node }: NodeInstructions, env: Env): NodeAgent {
  const launch: SharedLaunch = JSON.parse(readFileSync(join(directory, "brief.json"), "utf8"));
  const report = (line: string): void => appendFileSync(join(directory, `${node}.report`), `${line}\n`);
  report("started");
  const { nodeEnv, nodeVariables } = LAUNCHING[launch.scheduler].remoteShell ?? {};
  const ofNode =
    nodeEnv && node !== launch.here
      ? { ...nodeEnv(openHost(env)), ...pickVariables(env, (name) => Boolean(nodeVariables?.test(name))) }
      : env;
  const merged = [
    ...Object.entries(launch.env).filter(([name]) => !isNodesOwn(name)),
    ...Object.entries(ofNode).filter(([name]) => isNodesOwn(name)),
  ];
  return {
    ...launch,
    env: Object.fromEntries(merged),
    report: (result) => report(JSON.stringify(result)),
    onSignal(listener) {
      let seen = 0;
      const timer = setInterval(() => {
        const signals = lines(join(directory, "signals"), "SIGKILL") as NodeJS.Signals[];
        for (const signal of signals[0] === "SIGKILL" ? signals : signals.slice(seen)) listener(signal);
        seen = signals.length;
      }, POLL_MS);
      return () => clearInterval(timer);
    },
  };
}

/** A file's finished lines, or `ifGone` once the head has removed it. */
function lines(path: string, ifGone?: string): string[] {
  try {
    return readFileSync(path, "utf8").split("\n").slice(0, -1);
  } catch (error) {
    return ifGone && (error as NodeJS.ErrnoException).code === "ENOENT" ? [ifGone] : [];
  }
}
