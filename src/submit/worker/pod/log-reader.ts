// Turns the lines of one reading of a pod's log into what the item's output still lacks. Text is latin1, so that any bytes pass.

import { type LogEnd, logMarks, type PodReport } from "../../../schedulers/kit/pods.js";
import { parseObject } from "../../../units/shape-check.js";
import { count } from "../../../units/words.js";
import type { CopiedLog } from "../../backends/pods/kept.js";

export const STAMPED_LINE = /^(\d{4}-\d\d-\d\dT\S+) (.*)$/s;

/** The reading starts at or before the last line that was copied, unless the node has since dropped that. */
export class LogReader {
  private readonly marks: ReturnType<typeof logMarks>;
  /** The time of that last line, and how many lines had it, until the reading is past them. */
  private overlap: { time: bigint; lines: number } | undefined;
  private isFirst = true;

  constructor(
    tag: string,
    private readonly pod: Pick<PodReport, "name" | "isMarked">,
    private readonly copied: CopiedLog,
  ) {
    this.marks = logMarks(tag);
    if (copied.stamp !== undefined)
      this.overlap = { time: nanosecondsOf(copied.stamp), lines: copied.atStamp };
  }

  take(line: string, ending: string): string {
    const [, stamp, text = ""] = STAMPED_LINE.exec(line) ?? [];
    if (stamp === undefined) return "";
    const { copied, marks, pod } = this;
    const gap = this.gapBefore(stamp, text);
    if (this.isRepeat(stamp)) return "";
    copied.atStamp = stamp === copied.stamp ? copied.atStamp + 1 : 1;
    copied.stamp = stamp;
    if (text === marks.start) return "";

    const markAt = text.lastIndexOf(marks.end);
    const end = markAt < 0 ? undefined : parseObject<LogEnd>(text.slice(markAt + marks.end.length));
    if (!end) {
      copied.lines++;
      return gap + text + ending;
    }
    Object.assign(copied, { isOver: true, result: end.result });
    const missed = copied.hasGap ? 0 : end.lines - copied.lines;
    const loss =
      missed > 0
        ? `allot: ${count(missed, "line")} of the output of pod ${pod.name} could not be copied\n`
        : "";
    return gap + loss + text.slice(0, markAt);
  }

  private gapBefore(stamp: string, text: string): string {
    if (!this.isFirst) return "";
    this.isFirst = false;
    const { overlap, pod, marks } = this;
    const isLate = overlap ? nanosecondsOf(stamp) > overlap.time : pod.isMarked && text !== marks.start;
    if (!isLate) return "";
    this.copied.hasGap = true;
    return `allot: some output of pod ${pod.name} is gone here, since its node keeps only the latest\n`;
  }

  private isRepeat(stamp: string): boolean {
    const { overlap } = this;
    if (!overlap) return false;
    const time = nanosecondsOf(stamp);
    if (time < overlap.time || (time === overlap.time && overlap.lines-- > 0)) return true;
    this.overlap = undefined;
    return false;
  }
}

/** A node may write its times with or without trailing zeros, and in any zone. */
function nanosecondsOf(stamp: string): bigint {
  const fraction = /\.(\d+)/.exec(stamp)?.[1] ?? "";
  const seconds = Date.parse(stamp.replace(/\.\d+/, "")) / 1000 || 0;
  return BigInt(seconds) * 10n ** 9n + BigInt(fraction.padEnd(9, "0"));
}
