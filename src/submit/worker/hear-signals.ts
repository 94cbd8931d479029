import { WARNING_SIGNALS } from "../../request/signal.js";
import { type Child, startProcess } from "../../system/spawn.js";

// Flux sends HUP right after TERM on a cancel, and ALRM at the time limit. scancel 22.05 signals a step twice whenever
// a later job is pending, so a task's reaper drops a repeat within a second.

/** How long a signal for the whole job may take to reach its last process. */
const SPREAD_MS = 150;

/**
 * Hears this process's signals. Schedulers send some to the batch script alone and others to every process, and nothing
 * says which. So an idle child stands witness: if it died, the command was hit too. What `onSignal` returns is told that.
 * With `apart`, the command leads a group of its own, and so does the witness.
 */
export function hearSignals(
  onSignal: (name: string) => (reachedAll: boolean) => void,
  { apart = false } = {},
): () => void {
  const witnessed = new Map<string, number>();
  let witness: Child | undefined;
  let over = false;
  const post = (): void => {
    witness = startProcess(["/bin/sh", "-c", "ulimit -c 0; read _"], {
      cwd: "/",
      env: {},
      ownGroup: apart,
      stdio: ["pipe", "ignore", "ignore"],
    });
    void witness.ended.then(({ signal }) => {
      if (!signal || over) return;
      witnessed.set(signal, Date.now());
      post();
    });
  };
  post();
  // CONT is only ever of use to a process that was stopped together with this one.
  for (const name of Object.keys(WARNING_SIGNALS).filter((each) => each !== "CONT")) {
    const signal = `SIG${name}` as NodeJS.Signals;
    process.on(signal, () => {
      const came = Date.now();
      const onSpread = onSignal(name);
      setTimeout(() => {
        if (!over) onSpread((witnessed.get(signal) ?? 0) >= came - SPREAD_MS);
      }, SPREAD_MS).unref();
    });
  }
  return () => {
    over = true;
    witness?.stdin?.destroy();
    witness?.signal("SIGKILL");
  };
}
