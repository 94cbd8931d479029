import { writeSync } from "node:fs";
import { AllotError } from "../errors.js";
import { openHost } from "../host/host.js";
import { detect } from "../job/job.js";
import { pendingForLayout } from "../plan/pending-plan.js";
import { finishPlan } from "../plan/plan.js";
import { execLine } from "../system/exec-line.js";
import type { Origin } from "../system/origin.js";
import { checkProgram } from "../system/programs.js";
import { signalNumber } from "../system/signals.js";
import type { Env } from "../units/env.js";
import { shellQuote } from "../units/shell.js";
import { type NodeInstructions, readInstructions } from "./instructions.js";
import {
  goesElsewhere,
  holdResources,
  localCount,
  localStarts,
  type PlannedRun,
  planRun,
} from "./prepare.js";
import { announce, checkRun, executeRun, supervisionOf } from "./run.js";
import type { RunOptions, Supervision } from "./types.js";
import { withUnbufferedPython } from "./unbuffered.js";

const RELAYED: NodeJS.Signals[] = [
  "SIGHUP",
  "SIGINT",
  "SIGQUIT",
  "SIGTERM",
  "SIGUSR1",
  "SIGUSR2",
  "SIGTSTP",
  "SIGCONT",
];

/**
 * `allot run`, which owns its process and so may take its signals. Returns the exit status, and the
 * shell text with which a waiting front becomes the command. With no text, that front starts us again to stay.
 */
export async function runAsCommand(
  command: readonly string[],
  given: RunOptions,
  origin: Origin,
): Promise<{ status: number; script?: string }> {
  const onSignal = takeSignals(origin);
  const instructions = readInstructions(origin.env);
  if (instructions && "node" in instructions)
    return {
      status: origin.front === "exec" ? 0 : await serveNode(instructions, given, origin.env, onSignal),
    };

  const options = await checkRun(command, given);
  const planned = await planRun(command, options, origin.env, instructions);
  const supervision = supervisionOf(options, onSignal);
  const becomes =
    !goesElsewhere(planned.pending, planned.plan) &&
    localCount(planned) === 1 &&
    !options.prefix &&
    options.timeSeconds === undefined;
  if (origin.front === "exec" && !becomes) return { status: 0 };
  if (instructions?.report)
    writeSync(2, (await import("./remote/step.js")).startedLine(planned.detection.job, origin.env));
  if (origin.front === "exec")
    return { status: 0, script: await becomeCommand(planned, supervision, origin) };
  return { status: (await executeRun(planned, supervision)).exitCode };
}

async function becomeCommand(
  planned: PlannedRun,
  supervision: Supervision,
  { shellEnv }: Origin,
): Promise<string> {
  const front = process.ppid;
  // A signal to the front ends it but not us, and a ticket with no one behind it would hold up the line.
  const orphaned = new AbortController();
  const timer = setInterval(
    () => process.ppid !== front && orphaned.abort(new AllotError("failed", "interrupted")),
    2000,
  );
  const waiting = { ...supervision, signal: orphaned.signal };
  const ready = await holdResources(planned, waiting, front).finally(() => timer.unref());
  try {
    await announce(ready, waiting);
    const [start] = await localStarts(ready, supervision, front);
    if (!start) return "exit 0\n";
    const env = start.file ? withUnbufferedPython(start.env) : start.env;
    const redirect = start.file ? ` >${shellQuote(start.file)} 2>&1` : "";
    return `${ready.lease?.handTo(front) ?? ""}${execLine(start.command, env, shellEnv)}${redirect}\n`;
  } catch (error) {
    ready.release();
    throw error;
  }
}

/** Starts one node's tasks for an allot on the head node. */
async function serveNode(
  instructions: NodeInstructions,
  given: RunOptions,
  remoteEnv: Env,
  onOwnSignal: Supervision["onSignal"],
): Promise<number> {
  const agent = (await import("./remote/node-agent.js")).joinLaunch(instructions, remoteEnv);
  const { env, command, layout } = agent;
  const options = { ...agent.options, onMessage: given.onMessage };
  process.chdir(agent.cwd);
  checkProgram(command, env);
  const host = openHost(env);
  const found = detect(host);
  const gpus = layout.nodes[instructions.node]?.gpus;
  const need = found.unnamedAmong && gpus ? { request: { gpus }, shared: false } : undefined;
  const detection = need ? detect(host, true) : found;
  const pending = pendingForLayout(
    host,
    detection,
    { ...agent.options, command },
    env,
    layout,
    instructions.node,
  );
  const onSignal: Supervision["onSignal"] = (listener) => {
    const stops = [onOwnSignal(listener), agent.onSignal(listener)];
    return () => {
      for (const stop of stops) stop();
    };
  };
  const supervision = supervisionOf(options, onSignal);
  const result = await executeRun(
    { host, detection, env, options, pending, plan: finishPlan(pending), need, instructed: true },
    supervision,
  );
  agent.report(result);
  return result.exitCode;
}

/** Until there are tasks, a signal does to us what it would have done to the command. */
function takeSignals({ ignores }: Origin): Supervision["onSignal"] {
  let listener: ((signal: NodeJS.Signals) => void) | undefined;
  for (const signal of process.platform === "win32" ? (["SIGINT"] as const) : RELAYED) {
    // Node forgets that a signal was ignored, and would open its debugger on USR1.
    process.on(signal, () => {
      if (signal !== "SIGCONT" && ignores(signalNumber(signal))) return;
      listener?.(signal);
      if (signal === "SIGTSTP") process.kill(process.pid, "SIGSTOP");
      else if (!listener && signal !== "SIGCONT") process.exit(128 + signalNumber(signal));
    });
  }
  return (next) => {
    listener = next;
    return () => {
      listener = undefined;
    };
  };
}
