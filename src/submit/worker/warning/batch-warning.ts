// The warning of a scheduler's job: allot's timer gives it, or the scheduler's own signal does.
// Grid Engine, LSF and Flux are not asked for theirs, which goes to every process and kills those with no handler.
// Slurm is, so `scancel --batch --signal` and `send_user_signal` warn too.

import { openHost } from "../../../host/host.js";
import { detect, detectWithTime } from "../../../job/job.js";
import type { RequestFields } from "../../../request/fields.js";
import { fullShapeOf } from "../../../request/shape.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { tolerate } from "../../../system/files.js";
import { startTimer } from "../../../system/timers.js";
import type { Env } from "../../../units/env.js";
import { isWarned, leadOf, schedulerWarns, warningName } from "../../attempts/warning.js";
import type { ItemLaunch } from "../run-item.js";
import { warnNodes } from "./other-nodes.js";
import { AttemptWarning, stopFileOf } from "./warning.js";

/** A limit that differs by less from the one asked for has only been rounded. */
const ROUNDING_SECONDS = 60;

export class BatchWarning {
  readonly name: string | undefined;
  private isGiven = false;
  private readonly warning: AttemptWarning;
  private readonly began = Date.now();
  private root: number | undefined;
  private dueAt: number | undefined;
  private cancelTimer = (): void => {};
  private endNodes = (): void => {};
  private isOver = false;

  /** `env` is what the scheduler gave the job. */
  constructor(
    private readonly launch: ItemLaunch,
    private readonly request: RequestFields,
    private readonly env: Env,
    private readonly onGiven: () => void,
  ) {
    this.name = warningName(request);
    this.warning = new AttemptWarning(stopFileOf(launch));
    if (isWarned(launch.record, request)) this.warning.prepare();
  }

  /** Once the command has started. */
  async start(root: number): Promise<void> {
    this.root = root;
    if (this.isGiven) return this.deliver(this.name);
    if (!this.launch.record.timesWarning) return;
    const asked = fullShapeOf(this.request).timeSeconds;
    // Only a job that named no limit is worth a call to its scheduler.
    const left = (asked ? detect : detectWithTime)(openHost(this.env)).job.timeLeftSeconds;
    const limit = asked ?? (await this.currentLimit()) ?? left;
    // The scheduler's clock starts before the job's first command.
    const endsAt = Math.min(this.began + (limit ?? 0) * 1000, Date.now() + (left ?? Infinity) * 1000);
    if (limit) this.setTimer(limit, endsAt);
  }

  /** Whether a signal that has come is the warning, and no order to end. */
  isWarning(name: string): boolean {
    if (name !== this.name) return false;
    const isEnding = name === "TERM" || name === "INT";
    return !isEnding || (schedulerWarns(this.launch.record, this.request) && !this.isGiven);
  }

  /** For the scheduler's own signal. What it returns is told whether that went to every process. */
  hear(): (reachedAll: boolean) => void {
    const warns = FINISHERS[this.launch.record.scheduler]?.warns;
    const earlyMs = warns?.whom === "script" ? warns.earlyBySeconds * 1000 : 0;
    // The timer is about to give it, on time.
    const isEarly = this.dueAt !== undefined && this.dueAt - Date.now() < earlyMs;
    // At once, since a command that had it too may end before more is known.
    const isNews = !isEarly && this.mark();
    return (reachedAll) => {
      if (isNews || (reachedAll && this.mark())) this.deliver(reachedAll ? undefined : this.name);
    };
  }

  end(): void {
    this.isOver = true;
    this.cancelTimer();
    this.endNodes();
    this.warning.remove();
  }

  private setTimer(limit: number, endsAt: number): void {
    const lead = leadOf(this.launch.record, this.request, limit);
    if (lead === undefined || this.isOver) return;
    this.dueAt = endsAt - lead * 1000;
    this.cancelTimer = startTimer(this.dueAt - Date.now(), async () => {
      // An administrator may have given it longer.
      const current = (await this.currentLimit()) ?? limit;
      if (current >= limit + ROUNDING_SECONDS) this.setTimer(current, endsAt + (current - limit) * 1000);
      else if (this.mark()) this.deliver(this.name);
    });
  }

  private async currentLimit(): Promise<number | undefined> {
    return FINISHERS[this.launch.record.scheduler]?.limitSeconds?.(this.env).catch(() => undefined);
  }

  /** False if it has been given before. */
  private mark(): boolean {
    if (this.isGiven || this.isOver) return false;
    this.isGiven = true;
    this.onGiven();
    return true;
  }

  private deliver(name: string | undefined): void {
    if (this.root === undefined) return;
    this.warning.give(name, this.root);
    // A node where allot started the tasks has a sampler, which does the same there.
    const hosts = this.launch.meter.unsampledNodes();
    if (name === undefined || hosts.length === 0) return;
    // A launcher that fails must not end the job.
    tolerate(() => {
      this.endNodes = warnNodes(hosts, this.warning.stopFile, name, this.env);
    });
  }
}
