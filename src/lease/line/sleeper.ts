import { watchPipe } from "../tickets/pipes.js";

/** Sleeps until a pipe ends, so that a waiter costs nothing and still wakes at once. */
export interface Sleeper {
  /**
   * Each entry of `pipes` lists the pipes of one ticket, of which the first that is alive is watched.
   * True if it was woken before the time was up.
   */
  sleep(ms: number, pipes: readonly string[][]): Promise<boolean>;
  wake(): void;
  close(): void;
}

export function makeSleeper(): Sleeper {
  const watched = new Map<string, () => void>();
  let rouse: ((woken: boolean) => void) | undefined;
  let due = false;
  const wake = (): void => {
    due = true;
    rouse?.(true);
  };
  const forget = (key: string): void => {
    watched.get(key)?.();
    watched.delete(key);
  };
  const watch = (key: string, paths: readonly string[]): void => {
    for (const path of paths) {
      const stop = watchPipe(path, () => {
        forget(key);
        wake();
      });
      if (stop) return void watched.set(key, stop);
    }
    due = true;
  };
  return {
    async sleep(ms, pipes) {
      const wanted = new Map(pipes.map((paths) => [paths.join(), paths]));
      for (const key of watched.keys()) if (!wanted.has(key)) forget(key);
      for (const [key, paths] of wanted) if (!watched.has(key)) watch(key, paths);
      let timer: NodeJS.Timeout | undefined;
      await new Promise((resolve) => {
        rouse = resolve;
        timer = setTimeout(resolve, due ? 0 : ms);
      });
      clearTimeout(timer);
      const woken = due;
      due = false;
      return woken;
    },
    wake,
    close: () => [...watched.keys()].forEach(forget),
  };
}
