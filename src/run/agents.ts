import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../errors.js";
import { makePrivateDirectories, stateDirectory } from "../host/directories.js";
import type { Env } from "../host/host.js";
import type { Draft } from "../plan/draft.js";
import type { Layout } from "../plan/layout.js";
import { REMOTE_SHELLS } from "../schedulers/launch.js";
import { shellLine } from "../units/shell.js";
import { checkProgram } from "./command.js";
import { type NodeOrders, orderedCommand, ownOptions } from "./orders.js";
import { awaitStart } from "./start-timeout.js";
import { supervise } from "./supervise.js";
import type { RunOptions, RunResult, Start, Watch } from "./types.js";

// qrsh, pbsdsh, blaunch and flux differ in whether they pass on variables, the directory, signals and
// the exit status. So they only start an allot on each node, and all of those go through a directory
// in the shared home. Each file is there from the start, since NFS remembers that a name was missing.

interface Brief {
  layout: Layout;
  options: RunOptions;
  command: readonly string[];
  env: Env;
  cwd: string;
}

/** What each node's scheduler says of that node. The head's values must not replace them. */
const NODES_OWN =
  /^(SGE_|PBS_|LSB_|LSF_|FLUX_|QRSH_|__LSF)|^(PE_HOSTFILE|NCPUS|TMP|TMPDIR|HOSTNAME|HOST|ALLOT_LEASE|ALLOT_SYSROOT|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL|(CUDA|ROCR|HIP)_VISIBLE_DEVICES)$/;
const POLL_MS = 200;

/** Starts an allot on each of the plan's nodes, which starts that node's tasks. */
export async function runByAgents(
  draft: Draft,
  options: RunOptions,
  env: Env,
  watch: Watch,
): Promise<RunResult> {
  const { job, allocation } = draft.live?.found ?? {};
  const remoteShell = job && REMOTE_SHELLS[job.scheduler];
  if (!remoteShell || !allocation) {
    throw new AllotError(
      "unsupported",
      `${job?.scheduler} has no launcher that reaches the job's other nodes`,
      { hint: "add --tasks 1" },
    );
  }
  const { layout, here } = draft;
  checkProgram(remoteShell("", allocation), env);
  const { prefix, outputDir, graceSeconds } = options;
  const own = { ...ownOptions(draft.options), prefix, outputDir, graceSeconds };
  const directory = prepare({
    layout,
    options: own,
    command: draft.options.command ?? [],
    env,
    cwd: process.cwd(),
  });
  const starts = layout.nodes.map(({ host }, node): Start => {
    const script = join(directory, `${node}.sh`);
    writeFileSync(script, `exec ${shellLine(orderedCommand({ directory, node }, ["-"]))}\n`);
    return {
      command: [...(node === here ? [] : remoteShell(host, allocation)), "/bin/sh", script],
      env,
      rank: null,
      label: `the start on ${host}`,
    };
  });

  const reportOf = (node: number): string[] => lines(join(directory, `${node}.report`));
  const timeout = awaitStart(watch, () =>
    layout.nodes.filter((_, node) => reportOf(node).length === 0).map(({ host }) => host),
  );
  try {
    return await supervise(starts, timeout.watch, [], {
      deliver(signal) {
        appendFileSync(join(directory, "signals"), `${signal}\n`);
        return true;
      },
      resultOf(node, status) {
        const [, result] = reportOf(node);
        return result ? JSON.parse(result) : { exitCode: status || 125, failedRank: null };
      },
    });
  } finally {
    timeout.cancel();
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
  }
}

function prepare(brief: Brief): string {
  const parent = join(stateDirectory(brief.env), "launches");
  try {
    makePrivateDirectories(parent);
    const directory = mkdtempSync(`${parent}/`);
    writeFileSync(join(directory, "brief.json"), JSON.stringify(brief), { mode: 0o600 });
    for (const name of ["signals", ...brief.layout.nodes.map((_, node) => `${node}.report`)])
      writeFileSync(join(directory, name), "");
    return directory;
  } catch (cause) {
    throw new AllotError("failed", `cannot write what the other nodes need: ${messageOf(cause)}`, {
      hint: "set XDG_STATE_HOME to a directory that all nodes share",
      cause,
    });
  }
}

export interface Agent extends Brief {
  /** Signals from the head, as `Watch.onSignal`. */
  onSignal: Watch["onSignal"];
  report(result: RunResult): void;
}

/** Takes up one node's orders. `env` is what the remote shell gave this process. */
export function enlist({ directory, node }: NodeOrders, env: Env): Agent {
  const brief: Brief = JSON.parse(readFileSync(join(directory, "brief.json"), "utf8"));
  const report = (line: string): void => appendFileSync(join(directory, `${node}.report`), `${line}\n`);
  report("started");
  const merged = [
    ...Object.entries(brief.env).filter(([name]) => !NODES_OWN.test(name)),
    ...Object.entries(env).filter(([name]) => NODES_OWN.test(name)),
  ];
  return {
    ...brief,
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
