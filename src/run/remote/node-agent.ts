import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../../errors.js";
import { isMaskVariable } from "../../node/vendors.js";
import type { PendingPlan } from "../../plan/pending-plan.js";
import type { TaskLayout } from "../../plan/task-layout.js";
import { LAUNCHING } from "../../schedulers/tables/launch.js";
import { makePrivateDirectories, stateDirectory } from "../../system/files.js";
import { checkProgram } from "../../system/programs.js";
import type { Env } from "../../units/env.js";
import { shellLine } from "../../units/shell.js";
import { instructedCommand, type NodeInstructions, taskOptions } from "../instructions.js";
import { type Remote, superviseTasks } from "../supervise.js";
import type { RunOptions, RunResult, Supervision, TaskStart } from "../types.js";
import { withUnbufferedPython } from "../unbuffered.js";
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
  if (!remoteShell || !allocation) {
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
  const directory = writeLaunch({
    layout,
    options: own,
    command: pending.options.command ?? [],
    // A node's only task shares its agent's output, which is collected here.
    env: withUnbufferedPython(env),
    cwd: process.cwd(),
  });
  const starts = layout.nodes.map(({ host }, node): TaskStart => {
    const script = join(directory, `${node}.sh`);
    writeFileSync(script, `exec ${shellLine(instructedCommand({ directory, node }, ["-"]))}\n`);
    return {
      command: [
        ...(node === here ? [] : [remoteShell.program, ...remoteShell.args(host, allocation)]),
        "/bin/sh",
        script,
      ],
      env,
      rank: null,
      label: `the start on ${host}`,
    };
  });

  const reportOf = (node: number): string[] => lines(join(directory, `${node}.report`));
  const timeout = awaitStart(supervision, () =>
    layout.nodes.filter((_, node) => reportOf(node).length === 0).map(({ host }) => host),
  );
  const remote: Remote = {
    deliver(signal) {
      appendFileSync(join(directory, "signals"), `${signal}\n`);
      return true;
    },
    resultOf(node, status) {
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

export interface NodeAgent extends SharedLaunch {
  /** Signals from the head, as `Watch.onSignal`. */
  onSignal: Supervision["onSignal"];
  report(result: RunResult): void;
}

/** Takes up one node's orders. `env` is what the remote shell gave this process. */
export function joinLaunch({ directory, node }: NodeInstructions, env: Env): NodeAgent {
  const launch: SharedLaunch = JSON.parse(readFileSync(join(directory, "brief.json"), "utf8"));
  const report = (line: string): void => appendFileSync(join(directory, `${node}.report`), `${line}\n`);
  report("started");
  const merged = [
    ...Object.entries(launch.env).filter(([name]) => !isNodesOwn(name)),
    ...Object.entries(env).filter(([name]) => isNodesOwn(name)),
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
