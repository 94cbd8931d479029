// The keeper: it outlives `allot submit`, and copies each pod's log and status until the submission has ended.

import { lutimesSync, symlinkSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { errno, messageOf } from "../../../errors.js";
import { hasEnded, type PodControl } from "../../../schedulers/kit/control.js";
import { CONTROLS } from "../../../schedulers/tables/control.js";
import { makePrivateDirectories, tolerate } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import { type Child, startProcess } from "../../../system/spawn.js";
import { sleep } from "../../../system/timers.js";
import { groupBy } from "../../../units/group.js";
import { isPodOver } from "../../attempts/pods.js";
import { type KeptPod, keeperOf, keptPath } from "../../backends/pods/kept.js";
import { reportsFor, type SchedulerView, viewOf } from "../../backends/scheduler/view.js";
import { refresh, watch } from "../../follow/poll.js";
import { partTag } from "../../record/format.js";
import { type Item, isDone, type SubmissionState } from "../../record/submission.js";
import { ItemLog } from "./item-log.js";

/** Each copy is a process. So only so many pods are followed; the rest are read now and then, and as they end. */
const AT_ONCE = { following: 16, reading: 4, urgent: 32 };
const PAUSE_MS = { tick: 100, retry: 1000, reread: 30_000, watch: 5000, list: 60_000, sign: 2000 };
const MOST_FAILURES = 3;
/** A cluster that has been taken down never says that its jobs have ended. A later allot starts another keeper. */
const UNANSWERED_MS = 24 * 3600_000;

/** What this keeper has done about one pod. */
interface Copying {
  kind?: keyof typeof AT_ONCE | undefined;
  /** When its last copy ended. */
  endedAt?: number;
  hasFollowed?: boolean;
  failures: number;
  problem?: string | undefined;
}

/** `ready` tells whoever started this process that a keeper is at work: this one, or another that has its number. */
export async function keepPods(
  submission: SubmissionState,
  number: number,
  ready: () => void,
): Promise<void> {
  const control = CONTROLS[submission.record.scheduler as keyof typeof CONTROLS] as PodControl;
  makePrivateDirectories(keptPath(submission, "keepers"));
  try {
    symlinkSync(JSON.stringify(identify()), keptPath(submission, `keepers/${number}`));
  } catch (error) {
    if (errno(error) === "EEXIST") return ready();
    throw error;
  }
  ready();
  await new Keeper(submission, control, number).run();
}

class Keeper {
  private readonly view: SchedulerView;
  /** The items that are not whole yet. */
  private readonly logs = new Map<Item, ItemLog>();
  /** An end may be known before the last word of its pods has come, so they are listed once more. */
  private readonly listedAfterEnd = new Set<Item>();
  private listProblem: string | undefined;
  private readonly copies = new Map<string, Copying>();
  private readonly active = { following: 0, reading: 0, urgent: 0 };
  private readonly over = new AbortController();
  /** When each pod was first heard of. */
  private readonly seenAt = new Map<string, number>();
  private signedAt = 0;
  private listedAt = 0;
  private answeredAt = performance.now();
  private watcher: Child | undefined;

  constructor(
    private readonly submission: SubmissionState,
    private readonly control: PodControl,
    private readonly number: number,
  ) {
    this.view = viewOf(submission, control);
    for (const item of submission.items) {
      const log = new ItemLog(submission, item.number, submission.shapeOf(item).nodes);
      log.kept.problem = undefined;
      if (!log.kept.isWhole) this.logs.set(item, log);
    }
  }

  async run(): Promise<void> {
    const { submission, over } = this;
    try {
      void this.watchPods();
      await refresh([submission]);
      // Its rounds also release what was held, and write down the ends before the cluster forgets them.
      watch(submission, over.signal, () => false).catch((error) => over.abort(error));
      for (; this.isWanted(); await sleep(PAUSE_MS.tick)) {
        over.signal.throwIfAborted();
        await this.tick();
      }
    } finally {
      over.abort();
      this.watcher?.signal("SIGKILL");
    }
  }

  private isWanted(): boolean {
    if (Date.now() - this.signedAt > PAUSE_MS.sign && !this.signOfLife()) return false;
    if (this.listProblem && performance.now() - this.answeredAt > UNANSWERED_MS) return false;
    return [...this.logs].some(([item, { kept }]) => !(kept.problem && hasEnded(item.outcome.state)));
  }

  /** False if its record has been removed, or another keeper has taken it for dead. */
  private signOfLife(): boolean {
    const { submission, number } = this;
    this.signedAt = Date.now();
    if (keeperOf(submission).number !== number) return false;
    tolerate(() => lutimesSync(keptPath(submission, `keepers/${number}`), new Date(), new Date()));
    return true;
  }

  private async tick(): Promise<void> {
    const ended = [...this.logs.keys()].filter((item) => isDone(this.submission, item));
    const isDue = Date.now() - this.listedAt > PAUSE_MS.list;
    if (isDue || ended.some((item) => !this.listedAfterEnd.has(item))) {
      await this.listAll();
      for (const item of ended) this.listedAfterEnd.add(item);
    }
    for (const [item, log] of this.logs) {
      // Most items of a large sweep are waiting for their turn.
      const isIdle =
        log.kept.pods.length === 0 && log.kept.keeper === this.number && !this.listedAfterEnd.has(item);
      if (!isIdle) this.advance(item, log);
    }
  }

  /** The watch misses what happens while it is cut off. */
  private async listAll(): Promise<void> {
    const { view, control } = this;
    const items = [...this.logs.keys()];
    const targets = view.targetsOf(items);
    const listedAt = Date.now();
    this.listedAt = listedAt;
    try {
      const reports = reportsFor(targets.length > 0 ? await control.list(targets, view.site()) : [], targets);
      for (const [item, log] of this.logs) {
        const pods = view.reportOf(reports, item)?.pods ?? [];
        const isMissing = ({ name }: KeptPod): boolean =>
          (this.seenAt.get(name) ?? 0) < listedAt && !pods.some((pod) => pod.name === name);
        this.learn(item, [
          ...pods,
          ...log.kept.pods.filter(isMissing).map((pod) => ({ ...pod, isGone: true })),
        ]);
      }
      this.listProblem = undefined;
      this.answeredAt = performance.now();
    } catch (error) {
      this.listProblem = messageOf(error);
    }
  }

  private learn(item: Item, pods: readonly KeptPod[]): void {
    for (const { name } of pods) if (!this.seenAt.has(name)) this.seenAt.set(name, Date.now());
    this.logs.get(item)?.learn(pods);
  }

  private advance(item: Item, log: ItemLog): void {
    const due = log.due();
    const copies = due.map((pod) => this.copyIfDue(log, pod));
    const { kept } = log;
    const isOver = this.listedAfterEnd.has(item);
    kept.problem =
      (isOver && this.listProblem) || copies.find(({ failures }) => failures >= MOST_FAILURES)?.problem;
    const isRead = ({ endedAt }: Copying, at: number): boolean =>
      endedAt !== undefined && !isPodOver(due[at] as KeptPod);
    if (kept.problem || copies.every(isRead)) kept.keeper = this.number;
    if (isOver && !kept.problem && due.length === 0) {
      log.finish(item.outcome);
      this.logs.delete(item);
    }
    log.save();
  }

  private copyIfDue(log: ItemLog, pod: KeptPod): Copying {
    const copy = this.copies.get(pod.name) ?? { failures: 0 };
    this.copies.set(pod.name, copy);
    const kind = copy.kind ? undefined : this.kindOfCopy(pod, copy);
    if (!kind || this.active[kind] >= AT_ONCE[kind]) return copy;
    copy.kind = kind;
    this.active[kind]++;
    log
      .copy(pod.name, this.control, this.view.site(this.over.signal), kind !== "reading")
      .catch(messageOf)
      .then((problem) => {
        this.active[kind]--;
        Object.assign(copy, {
          kind: undefined,
          hasFollowed: kind !== "reading",
          endedAt: Date.now(),
          problem,
          failures: problem ? copy.failures + 1 : 0,
        });
      });
    return copy;
  }

  /** A first plain read tells those who wait that the output has caught up. */
  private kindOfCopy(pod: KeptPod, { endedAt, hasFollowed, failures }: Copying): Copying["kind"] {
    const idleMs = Date.now() - (endedAt ?? 0);
    if (failures > 0 && idleMs < Math.min(PAUSE_MS.reread, PAUSE_MS.retry * failures)) return undefined;
    if (isPodOver(pod)) return "reading";
    if (hasFollowed && idleMs < PAUSE_MS.retry) return undefined;
    if (endedAt === undefined && !pod.isBeingDeleted) return "reading";
    if (this.active.following < AT_ONCE.following) return "following";
    if (pod.isBeingDeleted || pod.disruption) return "urgent";
    return idleMs > PAUSE_MS.reread ? "reading" : undefined;
  }

  /** A round comes too seldom to catch a pod between its eviction and its end. */
  private async watchPods(): Promise<void> {
    const { submission, control, view, over } = this;
    const tags = submission.record.parts.map((_, part) => partTag(submission.record, part));
    const byPart = groupBy(submission.items, ({ part }) => tags[part]);
    for (; !over.signal.aborted; await pause(PAUSE_MS.watch, undefined, { ref: false })) {
      const site = view.site();
      const { command, args } = control.watch(tags, site);
      this.watcher = startProcess([command, ...args], { env: site.env, stdio: ["ignore", "pipe", "ignore"] });
      if (!this.watcher.stdout) continue;
      for await (const line of createInterface({ input: this.watcher.stdout })) {
        const change = control.changeIn(line);
        const items = (change && byPart.get(change.tag)) ?? [];
        const item = items.length > 1 ? items[change?.pod.index ?? 0] : items[0];
        if (change && item) this.learn(item, [{ ...change.pod, isGone: change.isGone || undefined }]);
      }
    }
  }
}
