/** What /proc/PID/stat says of a process. */
export interface ProcStat {
  name: string;
  /** One letter: Z and X have ended. */
  state: string;
  parent: number;
  group: number;
  session: number;
  /** The group that its terminal's keys signal; -1 with no terminal. */
  foreground: number;
  /** False between its fork and its first exec. */
  hasExecuted: boolean;
  /** CPU time in clock ticks: its own, and that of the children it has waited for. */
  ownTicks: number;
  reapedTicks: number;
  threads: number;
  /** In ticks since boot. With the pid, it tells a process from any later one. */
  start: string;
  /** Bit N - 1 is set if signal N is ignored, and if it has a handler. */
  ignored: number;
  caught: number;
}

/** `undefined` for the text of no process. The name may itself hold spaces, brackets and newlines. */
export function parseStat(text = ""): ProcStat | undefined {
  const end = text.lastIndexOf(") ");
  if (end < 0) return undefined;
  const fields = text.slice(end + 2).split(" ");
  // Numbered as in proc(5).
  const field = (number: number): string => fields[number - 3] ?? "";
  const whole = (number: number): number => Number(field(number)) || 0;
  return {
    name: text.slice(text.indexOf("(") + 1, end),
    state: field(3),
    parent: whole(4),
    group: whole(5),
    session: whole(6),
    foreground: whole(8),
    hasExecuted: (whole(9) & 0x40) === 0,
    ownTicks: whole(14) + whole(15),
    reapedTicks: whole(16) + whole(17),
    threads: whole(20),
    start: field(22),
    ignored: whole(33),
    caught: whole(34),
  };
}

/** A process whose first thread has ended shows as a zombie while its other threads work on. */
export function hasExited({ state, threads }: ProcStat): boolean {
  return (state === "Z" || state === "X") && threads <= 1;
}
