import { writeSync } from "node:fs";
import { AllotError } from "../errors.js";
import { type Env, openHost } from "../host/host.js";
import type { Origin } from "../host/origin.js";
import { detect } from "../job/job.js";
import { draftForLayout } from "../plan/draft.js";
import { complete } from "../plan/plan.js";
import { shellQuote } from "../units/shell.js";
import { checkProgram, execLine, signalNumber } from "./command.js";
import { type NodeOrders, readOrders } from "./orders.js";
import { acquire, goesElsewhere, type Intent, intend, localCount, localStarts } from "./prepare.js";
import { announce, carryOut, checkRun, watchOf } from "./run.js";
import type { RunOptions, Watch } from "./types.js";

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
  const orders = readOrders(origin.env);
  if (orders && "node" in orders)
    return { status: origin.front === "exec" ? 0 : await serveNode(orders, given, origin.env, onSignal) };

  const options = await checkRun(command, given);
  const intent = await intend(command, options, origin.env, orders);
  const watch = watchOf(options, onSignal);
  const becomes = !goesElsewhere(intent.draft, intent.plan) && localCount(intent) === 1 && !options.prefix;
  if (origin.front === "exec" && !becomes) return { status: 0 };
  if (orders?.report)
    writeSync(2, (await import("./srun.js")).startedLine(intent.found.job.host, origin.env));
  if (origin.front === "exec") return { status: 0, script: await becomeCommand(intent, watch, origin) };
  return { status: (await carryOut(intent, watch)).exitCode };
}

async function becomeCommand(intent: Intent, watch: Watch, { shellEnv }: Origin): Promise<string> {
  const front = process.ppid;
  // A signal to the front ends it but not us, and a ticket with no one behind it would hold up the line.
  const orphaned = new AbortController();
  const timer = setInterval(
    () => process.ppid !== front && orphaned.abort(new AllotError("failed", "interrupted")),
    2000,
  );
  const waiting = { ...watch, signal: orphaned.signal };
  const ready = await acquire(intent, waiting, front).finally(() => timer.unref());
  try {
    await announce(ready, waiting);
    const [start] = await localStarts(ready, watch);
    if (!start) return "exit 0\n";
    const redirect = start.file ? ` >${shellQuote(start.file)} 2>&1` : "";
    return `${ready.lease?.handTo(front) ?? ""}${execLine(start.command, start.env, shellEnv)}${redirect}\n`;
  } catch (error) {
    ready.release();
    throw error;
  }
}

/** Starts one node's tasks for an allot on the head node. */
async function serveNode(
  orders: NodeOrders,
  given: RunOptions,
  remoteEnv: Env,
  onOwnSignal: Watch["onSignal"],
): Promise<number> {
  const agent = (await import("./agents.js")).enlist(orders, remoteEnv);
  const { env, command, layout } = agent;
  const options = { ...agent.options, onMessage: given.onMessage };
  process.chdir(agent.cwd);
  checkProgram(command, env);
  const host = openHost(env);
  const found = detect(host);
  const draft = draftForLayout(host, found, { ...agent.options, command }, env, layout, orders.node);
  const onSignal: Watch["onSignal"] = (listener) => {
    const stops = [onOwnSignal(listener), agent.onSignal(listener)];
    return () => {
      for (const stop of stops) stop();
    };
  };
  const watch = watchOf(options, onSignal);
  const result = await carryOut(
    { host, found, env, options, draft, plan: complete(draft), need: undefined, ordered: true },
    watch,
  );
  agent.report(result);
  return result.exitCode;
}

/** Until there are tasks, a signal does to us what it would have done to the command. */
function takeSignals({ ignores }: Origin): Watch["onSignal"] {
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
