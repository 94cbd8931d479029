// Runs a pod's command to its end: metered, warned, and within its limits.

import { join } from "node:path";
import { openHost } from "../../../host/host.js";
import { endTimeVariable } from "../../../job/end-time.js";
import type { Detection } from "../../../job/job.js";
import { POD_PATHS, type PodEnd, type PodOrder } from "../../../schedulers/kit/pods.js";
import { METER_VARIABLE } from "../../../system/meter/log.js";
import { oomKills } from "../../../system/meter/oom.js";
import { totalUsage } from "../../../system/meter/total.js";
import { ProcessTree } from "../../../system/process-tree.js";
import { signalCommand, underReaper } from "../../../system/reaper.js";
import type { Child } from "../../../system/spawn.js";
import { startTimer } from "../../../system/timers.js";
import type { Env } from "../../../units/env.js";
import { formatTime } from "../../../units/time.js";
import { afterWarning, leadOf, warningName } from "../../attempts/warning.js";
import { failureOf } from "../../record/reaped.js";
import { RESULT_VARIABLE } from "../../record/result-file.js";
import { reasonIn } from "../item/watch.js";
import { ItemMeter } from "../item-meter.js";
import { watchForSilence } from "../stall.js";
import { AttemptWarning, STOP_VARIABLE, stopFileOf } from "../warning/warning.js";
import type { PodOutput } from "./output.js";

export const POD_RESULT = join(POD_PATHS.own, "result.json");

/** Of the cluster's grace, allot keeps this much to write down the end, or half if that is less. */
const RECORDING_SECONDS = 5;

export interface PodLaunch {
  order: PodOrder;
  words: readonly string[];
  env: Env;
  cwd: string;
  attempt: number;
  detection: Detection;
  output: PodOutput;
  /** As soon as it is known that the attempt will not complete, so that the job's other pods are to stop. */
  onTrouble(): void;
}

export interface PodCommand {
  /** With no `state`, it is ended for another pod's sake. */
  stop(state?: PodEnd["state"], reason?: string): void;
  signal(name: NodeJS.Signals): void;
  done: Promise<PodEnd>;
}

export function startPodCommand(launch: PodLaunch): PodCommand {
  const { order, words, cwd, attempt, output } = launch;
  const { timeSeconds, graceSeconds, finishing } = order;
  const { job, devices } = launch.detection;
  const meter = new ItemMeter(join(POD_PATHS.own, "meter"), {
    here: job.host,
    others: [],
    devices: order.gpus > 0 ? (devices ?? []) : [],
    env: launch.env,
  });
  const warning = new AttemptWarning(stopFileOf({ spool: POD_PATHS.own, item: 0, attempt }));
  warning.prepare();
  const variables = {
    ...launch.env,
    PWD: cwd,
    ALLOT_ATTEMPT: `${attempt}`,
    [STOP_VARIABLE]: warning.stopFile,
    [RESULT_VARIABLE]: POD_RESULT,
    [METER_VARIABLE]: meter.mark,
    ...endTimeVariable(openHost(launch.env), timeSeconds),
  };
  const { command, env } = underReaper(words, variables, { kind: "item", log: meter.log });
  const tree = new ProcessTree(true);
  const [startedAt, killsBefore] = [Date.now(), oomKills().kills];
  let child!: Child;
  const drain = output.relay((fd) => {
    child = tree.start(command, { env, cwd, stdio: ["ignore", fd, fd] });
  });
  const { pid } = child;
  if (pid) meter.start(pid);

  const graceMs = Math.max(graceSeconds / 2, graceSeconds - RECORDING_SECONDS) * 1000;
  let stopped: { state?: PodEnd["state"]; reason?: string } | undefined;
  let [warned, hasExited] = [false, false];
  const stop: PodCommand["stop"] = (state, reason) => {
    if (hasExited) return;
    // An eviction explains more than the failure of the pod that noticed it first.
    if (!stopped || (state && !stopped.state)) stopped = { state, reason };
    if (state) launch.onTrouble();
    void tree.end(graceMs);
  };
  const warn = (): void => {
    warned = true;
    if (pid) warning.give(warningName(order.request), pid);
  };
  const lead = timeSeconds && leadOf(order, order.request, timeSeconds);
  const { stallSeconds } = finishing;
  const cancels = [
    timeSeconds && startTimer(timeSeconds * 1000, () => stop("timeout")),
    timeSeconds && lead && startTimer((timeSeconds - lead) * 1000, warn),
    // Most jobs print only on their first node.
    stallSeconds &&
      job.rank === 0 &&
      watchForSilence(
        () => `${output.bytes}`,
        stallSeconds,
        () => stop("failed", `it stalled: no output for ${formatTime(stallSeconds)}`),
      ),
  ];

  const done = child.ended.then(async ({ status }): Promise<PodEnd> => {
    hasExited = true;
    const endedAt = Date.now();
    for (const cancel of cancels) if (cancel) cancel();
    if (status !== 0) launch.onTrouble();
    await tree.end(graceMs);
    await drain();
    meter.stop();
    warning.remove();
    const logs = meter.read();
    const { unseenTasks: _unseen, ...usage } = totalUsage(logs);
    const trace = {
      item: 0,
      at: endedAt,
      exitCode: status,
      ...(stopped?.state ? stopped : outOfMemory(status, killsBefore)),
    };
    const told = warned ? afterWarning(trace, order, warningName(order.request)) : trace;
    const state = (told.state as PodEnd["state"] | undefined) ?? (status === 0 ? "completed" : "failed");
    const end = { ...usage, state, exitCode: status, startedAt, endedAt, warned: warned || undefined };
    if (state === "completed") return end;
    const reason = told.reason ?? (told.state ? undefined : reasonIn(logs, trace, words));
    return { ...end, ...failureOf(stopped?.state ? [] : logs, output.tailFile()), reason };
  });
  return { stop, signal: (name) => void (pid && !hasExited && signalCommand(pid, name)), done };
}

/** A script may go on past a command that the kernel killed, and even exit 0. It has not completed. */
function outOfMemory(status: number, killsBefore: number): Partial<Pick<PodEnd, "state" | "reason">> {
  if (oomKills().kills <= killsBefore) return {};
  const reason =
    status === 0 ? "one of its processes was killed for its memory, and the rest went on" : undefined;
  return { state: "out-of-memory", reason };
}
