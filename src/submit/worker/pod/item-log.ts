// Copies the logs of one item's pods into its output, each line once, and says where a part is gone.

import { closeSync, existsSync, writeFileSync } from "node:fs";
import type { PodControl, Site } from "../../../schedulers/kit/control.js";
import { tailOf, writeAtomically } from "../../../system/files.js";
import { startProcess } from "../../../system/spawn.js";
import { onAbort } from "../../../system/timers.js";
import { count } from "../../../units/words.js";
import { endOfAttempt, isPodOver, type KnownPod, podsByAttempt, UNSEEN_END } from "../../attempts/pods.js";
import { attemptLine } from "../../attempts/standing.js";
import {
  type CopiedLog,
  type KeptItem,
  type KeptPod,
  keptOutputPath,
  keptPath,
  readKept,
  withPods,
} from "../../backends/pods/kept.js";
import type { Outcome } from "../../record/journal/types.js";
import { openOutput } from "../../record/output-path.js";
import type { SubmissionState } from "../../record/submission.js";
import { LogReader, STAMPED_LINE } from "./log-reader.js";

export class ItemLog {
  readonly kept: KeptItem;
  private saved: string;

  constructor(
    private readonly submission: SubmissionState,
    private readonly item: number,
    private readonly nodes: number,
  ) {
    this.kept = readKept(submission, item);
    this.saved = JSON.stringify(this.kept);
  }

  learn(pods: readonly KnownPod[]): void {
    // A copy that is under way has its pod's `copied` in hand, and that stays the same object.
    this.kept.pods = withPods(this.kept.pods, pods);
  }

  save(): void {
    const text = JSON.stringify(this.kept);
    if (text !== this.saved) writeAtomically(keptPath(this.submission, `${this.item}.json`), text);
    this.saved = text;
  }

  /** The pods that have a log left to copy, and whose turn it is. It writes the headings that are due. */
  due(): KeptPod[] {
    const due: KeptPod[] = [];
    const attempts = podsByAttempt(this.kept.pods);
    for (const [at, pods] of attempts.entries()) {
      if (due.some(isPodOver)) break;
      const open = pods.filter((pod) => pod.startedAt !== undefined && !pod.copied?.isOver);
      if (open.length > 0) this.startAttempts(attempts.slice(0, at + 1));
      due.push(...open);
    }
    return due;
  }

  /** Gives what the client said, if it failed and the log may still be there. */
  async copy(name: string, control: PodControl, site: Site, follow: boolean): Promise<string | undefined> {
    const pod = this.podNamed(name);
    pod.copied ??= { atStamp: 0, lines: 0 };
    const { copied } = pod;
    const wasOver = isPodOver(pod);
    const { command, args } = control.logs(pod, { since: copied.stamp, follow }, site);
    const child = startProcess([command, ...args], { env: site.env, stdio: ["ignore", "pipe", "pipe"] });
    const stopListening = onAbort(site.signal, () => child.signal("SIGKILL"));
    let [errors, rest] = ["", ""];
    child.stderr?.on("data", (chunk: Buffer) => {
      errors += chunk;
    });
    const reader = new LogReader(this.submission.record.tag, pod, copied);
    try {
      for await (const chunk of (child.stdout ?? []) as AsyncIterable<Buffer>) {
        const lines = (rest + chunk.toString("latin1")).split("\n");
        rest = lines.pop() ?? "";
        this.writeLines(copied, () => lines.map((line) => reader.take(line, "\n")).join(""));
        this.save();
      }
      await child.drained;
    } finally {
      stopListening();
      child.signal("SIGKILL");
    }
    const { status } = await child.ended;
    if (status !== 0 && !control.logIsGone.test(errors))
      return errors.trim() || `${command} exited with status ${status}`;
    if (wasOver && !copied.isOver) {
      const isRead = status === 0 && copied.stamp !== undefined && (rest === "" || STAMPED_LINE.test(rest));
      this.writeLines(copied, () => reader.take(rest, ""));
      // Its allot marks the end, unless it had none or was killed.
      if (pod.told || (!isRead && (pod.isMarked || status !== 0)))
        this.say(
          copied.lines > 0
            ? `the rest of the output of pod ${name} is gone`
            : `the output of pod ${name} is gone`,
        );
      copied.isOver = true;
    }
    return undefined;
  }

  /** For an item that has ended. It says whose pods came and went unseen. */
  finish({ state, startedAt, earlier = [] }: Outcome): void {
    const { kept, submission, item } = this;
    const hasRun = startedAt !== undefined || (state !== "cancelled" && state !== "failed");
    // allot 0.1.0, which had no such setting, wrote the file itself. Any other file is an earlier job's.
    const isSaved =
      submission.record.site.settings.startSeconds === undefined &&
      existsSync(keptOutputPath(submission, item));
    if (hasRun && kept.attempt === 0 && !isSaved) {
      this.open(true);
      this.say("the output is gone, since its pod was deleted while nothing copied it");
      kept.attempt = 1;
    } else if (hasRun && kept.attempt > 0) {
      const attempts = podsByAttempt(kept.pods);
      while (attempts.length <= earlier.length) attempts.push([]);
      this.startAttempts(attempts);
      const last = attempts.at(-1) ?? [];
      // Where the pods never met, the missing ones had no output.
      const teller = last.find(({ told }) => told);
      if (!teller || teller.told?.startedAt !== undefined) this.sayUnseen(last, attempts.length);
    }
    kept.isWhole = true;
  }

  private podNamed(name: string): KeptPod {
    return this.kept.pods.find((pod) => pod.name === name) as KeptPod;
  }

  private startAttempts(attempts: readonly KeptPod[][]): void {
    const { kept } = this;
    if (kept.attempt === 0) this.open(true);
    for (; kept.attempt < attempts.length; kept.attempt++) {
      const before = attempts[kept.attempt - 1];
      if (before) this.sayUnseen(before, kept.attempt);
      const earlier = attempts.slice(0, kept.attempt).map((pods) => endOfAttempt(pods) ?? UNSEEN_END);
      const heading = attemptLine(earlier);
      if (heading) this.say(heading);
    }
  }

  private sayUnseen(pods: readonly KeptPod[], attempt: number): void {
    const seen = pods.filter(({ startedAt, end }) => startedAt !== undefined || end);
    const unseen = this.nodes - seen.length;
    if (unseen <= 0) return;
    this.say(
      `the output of ${count(unseen, "pod")} of attempt ${attempt} is gone, since nothing copied it in time`,
    );
  }

  /** Lines that could not be written, as on a full disk, do not count as copied, so the next reading has them again. */
  private writeLines(copied: CopiedLog, take: () => string): void {
    const before = { stamp: undefined, hasGap: false, isOver: false, ...copied };
    try {
      this.write(take());
    } catch (error) {
      Object.assign(copied, before);
      throw error;
    }
  }

  private say(text: string): void {
    this.write(Buffer.from(`allot: ${text}\n`).toString("latin1"), true);
  }

  private write(text: string, startsLine = this.kept.pods.length > 1): void {
    if (text === "") return;
    const path = this.open(false);
    const fd = openOutput(path, false);
    try {
      writeFileSync(fd, startsLine && /[^\n]$/.test(tailOf(path, 1)) ? `\n${text}` : text, "latin1");
    } finally {
      closeSync(fd);
    }
  }

  /** Gives the path of a file that can be written and read back. */
  private open(isFresh: boolean): string {
    const { submission, item } = this;
    const path = keptOutputPath(submission, item);
    const spare = keptPath(submission, `${item}.out`);
    try {
      if (path.startsWith("/dev/")) throw new Error("it is a device");
      closeSync(openOutput(path, isFresh && !submission.record.appends));
      return path;
    } catch {
      closeSync(openOutput(spare, isFresh));
      return spare;
    }
  }
}
