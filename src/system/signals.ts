/** False if there is no such process, or group for a negative `pid`, or it is not ours to signal. */
export function signalPid(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    // A pid from a damaged file must not become "every process", or our own group.
    return Math.abs(pid) > 1 && process.kill(pid, signal);
  } catch {
    return false;
  }
}

export function signalNumber(signal: NodeJS.Signals): number {
  return (require("node:os") as typeof import("node:os")).constants.signals[signal];
}

export function nameOfSignal(number: number): string | undefined {
  const { signals } = (require("node:os") as typeof import("node:os")).constants;
  return Object.entries(signals).find(([, value]) => value === number)?.[0];
}
