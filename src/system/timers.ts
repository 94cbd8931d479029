/** As in node:timers/promises, which would be one more module to load at each start. */
export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** A timer that can be longer than the 24 days that Node's own can. Returns the way to cancel it. */
export function startTimer(ms: number, action: () => void): () => void {
  const most = 2 ** 31 - 1;
  let timer: NodeJS.Timeout;
  const wait = (left: number): void => {
    timer = left > most ? setTimeout(wait, most, left - most) : setTimeout(action, Math.max(0, left));
  };
  wait(ms);
  return () => clearTimeout(timer);
}

/** Calls `action` on an abort, at once if that has happened already. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  if (signal?.aborted) action();
  else signal?.addEventListener("abort", action);
  return () => signal?.removeEventListener("abort", action);
}
