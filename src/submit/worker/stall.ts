import { statSync } from "node:fs";
import { readOrEmpty } from "../../system/files.js";

const LOOK_MS = { least: 100, most: 10_000 };

/** Calls `onStall` once none of these files has changed for `seconds`. Returns the way to stop looking. */
export function watchForStall(paths: readonly string[], seconds: number, onStall: () => void): () => void {
  const sizes = (): string => paths.map((path) => readOrEmpty(() => `${statSync(path).size}`)).join();
  return watchForSilence(sizes, seconds, onStall);
}

/** The same, for output of which `sizes` tells how much there is. */
export function watchForSilence(sizes: () => string, seconds: number, onStall: () => void): () => void {
  const every = Math.min(LOOK_MS.most, Math.max(LOOK_MS.least, (seconds * 1000) / 20));
  let seen = sizes();
  // Looks are counted, and not the clock's time, so that a job that was suspended has not stalled.
  let quietLooks = 0;
  const timer = setInterval(() => {
    const now = sizes();
    quietLooks = now === seen ? quietLooks + 1 : 0;
    seen = now;
    if (quietLooks * every < seconds * 1000) return;
    clearInterval(timer);
    onStall();
  }, every);
  return () => clearInterval(timer);
}
