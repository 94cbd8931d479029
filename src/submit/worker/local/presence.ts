import { join } from "node:path";
import { tolerate, writeAtomically } from "../../../system/files.js";
import { identify } from "../../../system/process-id.js";
import { roleCommand } from "../../../system/role.js";
import { type Child, startProcess } from "../../../system/spawn.js";
import type { Env } from "../../../units/env.js";
import { DISPATCHER_FILE, type DispatcherSign } from "../../record/journal/dispatcher-files.js";

const BEAT_MS = 30_000;
/** A dispatcher that dies this often would die again. */
const MOST_RESTARTS = 10;

// When its input ends, the dispatcher has died. It starts another, unless the last word was that it must not.
const STANDBY = `
restart=yes
while read -r word; do restart=$word; done
[ "$restart" = yes ] && exec "$@" </dev/null`;

/** Keeps the file by which others know that a dispatcher lives, and a standby that replaces it if it is killed. */
export class Presence {
  private readonly path: string;
  private readonly sign: DispatcherSign;
  private readonly standby: Child | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(directory: string, env: Env, { restarts, inJob }: { restarts: number; inJob: boolean }) {
    this.path = join(directory, DISPATCHER_FILE);
    if (restarts < MOST_RESTARTS) {
      const next = roleCommand("dispatch", [directory, `${restarts + 1}`], env);
      const options = { env: next.env, ownGroup: true, stdio: ["pipe", "ignore", "inherit"] } as const;
      this.standby = startProcess(["/bin/sh", "-c", STANDBY, "allot-standby", ...next.command], options);
    }
    const pid = this.standby?.pid;
    this.sign = {
      ...identify(),
      at: 0,
      restarts,
      inJob: inJob || undefined,
      standby: pid ? { pid, start: identify(pid).start } : undefined,
    };
    this.write();
  }

  /** What the next item waits for. */
  say(waiting: string | undefined, expected?: DispatcherSign["expected"]): void {
    if (waiting === this.sign.waiting && JSON.stringify(expected) === JSON.stringify(this.sign.expected))
      return;
    this.sign.waiting = waiting;
    this.sign.expected = expected;
    this.write();
  }

  /** A new dispatcher knows only what is written, and would run again an item whose start is not. */
  allowRestart(allowed: boolean): void {
    this.standby?.stdin?.write(allowed ? "yes\n" : "no\n");
  }

  async end(): Promise<void> {
    clearTimeout(this.timer);
    this.standby?.signal("SIGKILL");
    await this.standby?.ended;
  }

  private write(): void {
    clearTimeout(this.timer);
    this.sign.at = Date.now();
    tolerate(() => writeAtomically(this.path, JSON.stringify(this.sign)));
    this.timer = setTimeout(() => this.write(), BEAT_MS).unref();
  }
}
