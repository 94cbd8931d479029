// Others plan by a lease's time limit, so it must hold when the allot that took the lease is killed or stopped,
// and against whatever the command left behind. So a ticket with `endsBy` has a limiter. From a second before that time
// on, it kills all who hold the ticket, but for the taker and the reapers. It never removes a claim.

import { closeSync, constants, openSync } from "node:fs";
import { procIsForeign } from "../../system/proc-pid.js";
import { SYSTEM_PATH } from "../../system/programs.js";
import { REAPER_NAMES } from "../../system/reaper-script.js";
import { type Child, startProcess } from "../../system/spawn.js";
import { holdPipe } from "./ticket-files.js";

// It lives as long as `keep` (standard input) or `hold` (descriptor 3), and takes its timer with it.
// A holder carries the ticket's id, or has `hold` open for writing, which shows in the mode of its link.
// The taker may be the user's own program, so it is only woken. A reaper has an end to write down, and then goes by itself.
const LIMITER = `
id=$1 taker=$2
holders() {
  grep -ls -e "ALLOT_LEASE=[0-9a-f,-]*$id" /proc/[0-9]*/environ
  find /proc/[0-9]*/fd -lname "*/$id/hold*" -perm -200
}
sleep "$3" && while :; do
  for path in $(holders); do
    pid=\${path#/proc/}; pid=\${pid%%/*}
    read -r name <"/proc/$pid/comm" || continue
    case $pid:$name in
    "$taker":* | *:${REAPER_NAMES.item} | *:${REAPER_NAMES.task}) kill -s CONT "$pid" ;;
    *) kill -s KILL "$pid" ;;
    esac
  done
  sleep $((naps += 1))
done &
while read -r _; do :; done
while read -r _; do :; done <&3
kill -s KILL -- "-$$"`;

/** Only where /proc lists the pids that `kill` takes. */
export function canLimit(): boolean {
  return process.platform === "linux" && !procIsForeign();
}

/** Starts a process, in a session of its own, that kills all who still hold the ticket after `seconds`. */
export function startLimiter(path: string, id: string, seconds: number): Child {
  // Opening a pipe to read waits for a writer, and the keeper may have been killed.
  const fds = [holdPipe(`${path}/keep`)];
  try {
    for (const name of ["keep", "hold"]) fds.push(openSync(`${path}/${name}`, constants.O_RDONLY));
    const [, keep = -1, hold = -1] = fds;
    const words = ["/bin/sh", "-c", LIMITER, "allot-limiter", id, `${process.pid}`, `${seconds}`];
    const limiter = startProcess(words, {
      cwd: "/",
      env: { PATH: SYSTEM_PATH, LC_ALL: "C" },
      ownGroup: true,
      stdio: [keep, "ignore", "ignore", hold],
    });
    limiter.unref();
    return limiter;
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}
