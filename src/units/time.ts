import { AllotError } from "../errors.js";
import { quoted } from "./words.js";

const CLOCK = /^(?:(?:(\d+)[-:])?(\d+):)?(\d+):(\d\d)$/;
const AMOUNT = String.raw`(\d+(?:\.\d+)?)\s*`;
const UNITS = new RegExp(
  String.raw`^(?:${AMOUNT}d(?:ays?)?\s*)?(?:${AMOUNT}h(?:ours?|rs?)?\s*)?(?:${AMOUNT}m(?:in(?:ute)?s?)?\s*)?(?:${AMOUNT}s(?:ec(?:ond)?s?)?)?$`,
  "i",
);

/** `MM:SS`, `H:MM:SS`, `D-HH:MM:SS`, `D:HH:MM:SS`, `90m`, `2h30m` or `2d`, as seconds. */
export function parseTime(text: string, what = "time"): number {
  const typed = text.trim();
  const clock = CLOCK.exec(typed);
  const match = clock ?? (typed === "" ? null : UNITS.exec(typed));
  const [days = 0, hours = 0, minutes = 0, seconds = 0] =
    match?.slice(1).map((part) => Number(part ?? 0)) ?? [];
  // Only the first field of a clock may overflow: 90:00 is fine, 1:90:00 is a slip.
  const overflows = clock && (seconds > 59 || (clock[2] && minutes > 59) || (clock[1] && hours > 23));
  const total = Math.round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000) / 1000;
  if (match && !overflows && total < 2 ** 31) return total;
  let problem = "is not a length of time";
  if (/^[\d.]+$/.test(typed)) problem = "has no unit, and schedulers disagree on what that means";
  if (match) problem = overflows ? "has a field that is out of range" : "is too long";
  throw new AllotError("bad-input", `${what} ${quoted(text)} ${problem}`, {
    hint: "write 90m, 2h30m, 2d, MM:SS, H:MM:SS or D-HH:MM:SS",
  });
}

/** "1d2h", "2h30m", "45s": exact to the second, and `parseTime` reads it back. */
export function formatTime(seconds: number): string {
  const total = Math.ceil(seconds);
  const parts: [number, string][] = [
    [Math.floor(total / 86400), "d"],
    [Math.floor(total / 3600) % 24, "h"],
    [Math.floor(total / 60) % 60, "m"],
    [total % 60, "s"],
  ];
  return parts.map(([amount, unit]) => (amount ? amount + unit : "")).join("") || "0s";
}

/** "2026-01-31 16:02:11", in the local time zone. */
export function formatMoment(at: string | number): string {
  const time = new Date(at);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, 19)
    .replace("T", " ");
}
