import { spawn } from "node:child_process";
import { closeSync, existsSync, readdirSync, readFileSync, writeSync } from "node:fs";
import { parseStat } from "../units/proc-stat.js";
import type { Pipe } from "./fifo.js";
import { signalPid } from "./signals.js";
import { sleep } from "./timers.js";

/** Marks every descendant of one run, so that one which left its process group is still found. */
const MARK = "ALLOT_RUN";

// Waits for a word from the supervisor. If none comes, the supervisor was killed, and its tasks go too.
const WATCHDOG = `
read -r word && exit
mark=$1; shift
for group; do kill -s KILL -- "-$group"; done
for file in $(grep -lF -e "$mark" /proc/[0-9]*/environ); do file=\${file%/*}; kill -s KILL "\${file##*/}"; done`;

/** The tasks of one run, each the leader of a process group, and all that they start. */
export interface Family {
  variables: Record<string, string>;
  /** Once the tasks are started. `pipe` is for the watchdog; without one, it costs a socket. */
  adopt(pids: readonly number[], pipe: Pipe | undefined): void;
  signalGroups(signal: NodeJS.Signals): void;
  /** Ends whatever still lives: TERM, then KILL at `deadline`. */
  clear(deadline: number): Promise<void>;
}

export function foundFamily(outer: string | undefined): Family {
  const mark = `${process.pid}-${Math.random().toString(36).slice(2)}-${Date.now().toString(36)}`;
  const born = Date.now();
  let groups: number[] = [];
  let dismiss = (): void => {};

  const signalGroups = (signal: NodeJS.Signals | 0): void => {
    // A group that has gone is forgotten, since its number may be given to someone else.
    groups = groups.filter((group) => signalPid(process.platform === "win32" ? group : -group, signal));
  };
  return {
    variables: { [MARK]: outer ? `${outer},${mark}` : mark },
    signalGroups,
    adopt(pids, pipe) {
      groups = [...pids];
      const watchdog = spawn("/bin/sh", ["-c", WATCHDOG, "allot-watchdog", mark, ...pids.map(String)], {
        detached: true,
        cwd: "/",
        env: { PATH: "/usr/bin:/bin" },
        stdio: [pipe?.readFd ?? "pipe", "ignore", "ignore"],
      });
      watchdog.on("error", () => {}).unref();
      watchdog.stdin?.on("error", () => {});
      dismiss = () => {
        if (!pipe) return void watchdog.stdin?.end("done\n");
        writeSync(pipe.writeFd, "done\n");
        for (const fd of [pipe.writeFd, pipe.readFd]) closeSync(fd);
      };
    },
    async clear(deadline) {
      const warned = new Set<number>();
      for (let pause = 1; ; pause = Math.min(50, pause * 2)) {
        signalGroups(0);
        const left = survivors(mark, groups, Date.now() - born < 1000);
        // A process that is stuck in the kernel cannot be killed, and must not keep us for ever.
        if (left.length === 0 || Date.now() > deadline + 2000) break;
        for (const pid of left) {
          if (Date.now() >= deadline) signalPid(pid, "SIGKILL");
          else if (!warned.has(pid) && signalPid(pid, "SIGTERM")) signalPid(pid, "SIGCONT");
          warned.add(pid);
        }
        await sleep(pause);
      }
      dismiss();
    },
  };
}

function survivors(mark: string, groups: readonly number[], young: boolean): number[] {
  if (!existsSync("/proc/self/stat")) return groups.map((group) => -group);
  const read = (path: string): string => {
    try {
      return readFileSync(`/proc/${path}`, "latin1");
    } catch {
      return "";
    }
  };
  // Within a second, pids cannot have gone all the way round, so only those since ours need a look.
  const newest = young ? Number(read("loadavg").split(" ")[4]) : 0;
  const pids = readdirSync("/proc").map(Number);
  return pids.filter((pid) => {
    if (!pid || (newest > process.pid && (pid <= process.pid || pid > newest))) return false;
    const stat = groups.length > 0 && parseStat(read(`${pid}/stat`));
    return (
      (stat && stat.state !== "Z" && groups.includes(stat.group)) || read(`${pid}/environ`).includes(mark)
    );
  });
}
