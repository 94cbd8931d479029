// Waits for a word from the supervisor. If none comes, the supervisor was killed, and its tasks go too.

import { closeSync, writeSync } from "node:fs";
import type { Pipe } from "./fifo.js";
import { SYSTEM_PATH } from "./programs.js";
import { type Exit, startProcess } from "./spawn.js";

const WATCHDOG = `
read -r word && exit
mark=$1; shift
for group; do kill -s KILL -- "-$group"; done
for file in $(grep -lF -e "$mark" /proc/[0-9]*/environ); do file=\${file%/*}; kill -s KILL "\${file##*/}"; done`;

export interface Watchdog {
  ended: Promise<Exit>;
  dismiss(): void;
}

/** Kills a tree if this process dies first. Without `pipe`, it costs a socket. */
export function startWatchdog(
  { mark, roots }: { mark: string; roots: readonly number[] },
  pipe: Pipe | undefined,
): Watchdog {
  const watchdog = startProcess(["/bin/sh", "-c", WATCHDOG, "allot-watchdog", mark, ...roots.map(String)], {
    ownGroup: true,
    cwd: "/",
    env: { PATH: SYSTEM_PATH },
    stdio: [pipe?.readFd ?? "pipe", "ignore", "ignore"],
  });
  watchdog.unref();
  const dismiss = (): void => {
    if (!pipe) return void watchdog.stdin?.end("done\n");
    writeSync(pipe.writeFd, "done\n");
    for (const fd of [pipe.writeFd, pipe.readFd]) closeSync(fd);
  };
  return { ended: watchdog.ended, dismiss };
}
