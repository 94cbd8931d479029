// What a submitted pod really runs. It meets the job's other pods, runs the command, writes down the end, and by its
// status has the cluster make the next attempt or not.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../../errors.js";
import { openHost } from "../../../host/host.js";
import { type Detection, detect } from "../../../job/job.js";
import { PORTS } from "../../../job/port.js";
import { WARNING_SIGNALS } from "../../../request/signal.js";
import {
  POD_PATHS,
  POD_STATUS,
  POD_VARIABLES,
  type PodEnd,
  type PodOrder,
} from "../../../schedulers/kit/pods.js";
import { namesIn, tailOf, tolerate } from "../../../system/files.js";
import { ROLE } from "../../../system/role.js";
import { sleep, startTimer } from "../../../system/timers.js";
import { type Env, pickVariables } from "../../../units/env.js";
import { formatTime } from "../../../units/time.js";
import { count } from "../../../units/words.js";
import { type Spent, statusForNext } from "../../attempts/pods.js";
import { storeArchive } from "../../freeze/archive.js";
import { fillCopy } from "../../freeze/copy/fill.js";
import { frozenTree } from "../../freeze/copy/tree.js";
import { MAX_RESULT_BYTES } from "../../record/result-file.js";
import { POD_RESULT, type PodCommand, startPodCommand } from "./command.js";
import { Gang } from "./gang.js";
import { endMessage, jobEndOf } from "./job-end.js";
import { PodOutput } from "./output.js";

/** A pod that is being deleted loses its log as it ends, so whoever copies that is given a moment. */
const LAST_READ_MS = 2000;
/** The first pod knows which others are missing, so these wait a little longer for its word. */
const FIRST_POD_LEAD_MS = 3000;

/** Returns the status for the cluster. */
export async function supervisePod(words: readonly string[], given: Env): Promise<number> {
  const order = JSON.parse(given[POD_VARIABLES.order] ?? "") as PodOrder;
  const own = [ROLE, ...Object.values(POD_VARIABLES), ...(order.isIndexed ? [] : ["JOB_COMPLETION_INDEX"])];
  const env = pickVariables(given, (name) => !own.includes(name));
  const counters = {
    retries: Number(given[POD_VARIABLES.retries] || 0),
    resume: Number(given[POD_VARIABLES.resumes] || 0),
  };
  return new PodSupervisor(order, words, env).run(counters);
}

class PodSupervisor {
  private readonly detection: Detection;
  private readonly gang: Gang;
  private readonly output = new PodOutput();
  private readonly patience = new AbortController();
  private command: PodCommand | undefined;
  private isToldToStop = false;

  constructor(
    private readonly order: PodOrder,
    private readonly words: readonly string[],
    private readonly env: Env,
  ) {
    this.detection = detect(openHost(env));
    const { hosts, rank, port } = this.detection.job;
    // Below the ports that frameworks are given.
    this.gang = new Gang({ tag: order.tag, hosts, rank, port: port - PORTS });
    for (const name of Object.keys(WARNING_SIGNALS)) {
      const signal = `SIG${name}` as NodeJS.Signals;
      process.on(signal, () => (name === "TERM" ? this.stop() : this.command?.signal(signal)));
    }
  }

  async run(counters: Spent): Promise<number> {
    const { order, gang, output } = this;
    const { hosts, rank } = this.detection.job;
    const cancelTimer = startTimer(order.startSeconds * 1000 + (rank > 0 ? FIRST_POD_LEAD_MS : 0), () =>
      this.patience.abort(),
    );
    const { go, missing = [] } = await gang.meet(counters, this.patience.signal);
    cancelTimer();
    const spent = go ?? counters;
    const attempt = spent.retries + spent.resume + 1;
    const ran = go && jobEndOf(await gang.finish(await this.runCommand(spent, attempt)), gang.cause);
    const end = ran ?? this.unmetEnd(missing);
    // Pods that did not come are paid for as a lost node is.
    const next = statusForNext(order, spent, ran || this.isToldToStop ? end : { state: "lost" });
    tolerate(() => writeFileSync(POD_PATHS.end, endMessage({ ...end, attempt })));
    // One byte more shows that it was too large.
    const result = tailOf(POD_RESULT, 1)
      ? readFileSync(POD_RESULT).subarray(0, MAX_RESULT_BYTES + 1)
      : undefined;
    await output.close(order.tag, result);
    await gang.close();
    if (this.isToldToStop) await sleep(Math.min(LAST_READ_MS, order.graceSeconds * 100));

    if (next !== undefined) return next;
    if (end.state === "completed") return 0;
    if (!go && hosts.length > 1) return POD_STATUS.letGo;
    if (end.state === "preempted") return POD_STATUS.stopped;
    if (hosts.length > 1) return POD_STATUS.failedTogether;
    return end.exitCode && end.exitCode < POD_STATUS.retry ? end.exitCode : 1;
  }

  private stop(): void {
    this.isToldToStop = true;
    this.patience.abort();
    this.command?.stop("preempted", "its pod was told to stop");
  }

  private async runCommand(spent: Spent, attempt: number): Promise<PodEnd> {
    const { order, words, env, detection, gang, output } = this;
    // The cluster replaces a pod that left no word however often that has happened.
    const isUnpaid = !order.request.requeue && spent.resume > (order.finishing.resume ?? 0);
    if (isUnpaid || this.isToldToStop)
      return this.unstarted({ state: "preempted", reason: "it did not start again" });
    const { gpus } = detection.job;
    if (gpus !== null && gpus < order.gpus)
      output.say(
        `warning: this pod asked for ${count(order.gpus, "GPU")}, but has ${gpus}; its node's device plugin or runtime class gave it no more`,
      );
    try {
      const onTrouble = (): void => gang.sayTrouble();
      const command = startPodCommand({
        order,
        words,
        env,
        cwd: enterCode(order),
        attempt,
        detection,
        output,
        onTrouble,
      });
      this.command = command;
      gang.onTrouble = () => command.stop();
      if (gang.cause !== undefined) command.stop();
      return await command.done;
    } catch (error) {
      const reason = `it cannot be set up: ${messageOf(error)}`;
      output.say(reason);
      return this.unstarted({ state: "failed", exitCode: 125, reason });
    }
  }

  private unstarted(end: PodEnd): PodEnd {
    this.gang.sayTrouble();
    return { ...end, startedAt: Date.now(), endedAt: Date.now() };
  }

  private unmetEnd(missing: readonly number[]): PodEnd {
    const endedAt = Date.now();
    if (this.isToldToStop) return { state: "preempted", reason: "its pod was told to stop", endedAt };
    const { hosts } = this.detection.job;
    const some = missing.length > 0 ? `${missing.length}` : "some";
    const reason = `${some} of its ${hosts.length} pods did not start within ${formatTime(this.order.startSeconds)}, so the rest let go`;
    this.output.say(reason);
    return { state: "failed", reason, endedAt };
  }
}

/** Gives the directory in which the command starts. */
function enterCode({ frozen }: PodOrder): string {
  if (!frozen) return process.cwd();
  const pieces = namesIn(POD_PATHS.archive).sort((a, b) => Number(a) - Number(b));
  storeArchive(
    Buffer.concat(pieces.map((name) => readFileSync(join(POD_PATHS.archive, name)))),
    POD_PATHS.own,
  );
  const tree = frozenTree(POD_PATHS.own, { ...frozen, copies: POD_PATHS.copy }, frozen.root);
  fillCopy(POD_PATHS.copy, tree, new Map());
  return join(POD_PATHS.copy, tree.cwd);
}
