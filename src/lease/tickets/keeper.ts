import { closeSync, constants, openSync, readFileSync } from "node:fs";
import { pidInProc, procIsForeign } from "../../system/proc-pid.js";
import { statOf } from "../../system/process-id.js";
import { SYSTEM_PATH } from "../../system/programs.js";
import { type Child, startProcess } from "../../system/spawn.js";
import { holdPipe } from "./ticket-files.js";

// Each ticket but a reservation has a keeper: this shell, which holds `keep` (descriptor 3) and sleeps until `hold`
// (standard input) dies. The command inherits `hold`, but Python's Popen and others close inherited descriptors, so its
// end need not be the end of the work. The keeper then stays for as long as a process named in the ticket lives, such
// as the command's own, or any process carries the ticket's id in ALLOT_LEASE.
// A named process may open `hold`, hand it to a child and end, all between two steps, so `hold` is read again after it.
// It holds the copy's `keep` too (descriptor 4), and reads the copy once the ticket has been removed.
// While too few processes have been born since the grant for pids to come round, only those are read.
// The newest processes get a second look, since one may have been forked, or been inside exec, during the first.
// In /proc/PID/stat, after the name, field 7 has the flag for "exiting" and field 20 the start time.
const KEEPER = `
original=$1 copy=$2 pattern="ALLOT_LEASE=[0-9a-f,-]*\${1##*/}" naps=0
claimed() {
  ticket=$original; [ -e "$ticket/claim.json" ] && return
  ticket=$copy; [ "$copy" ] && [ -O "$copy" ] && [ -e "$copy/claim.json" ]
}
lives() {
  read -r stat <"/proc/$1/stat" || return
  set -- "$2" \${stat##*) }
  [ $(($8 & 4)) = 0 ] && [ "\${21}" = "\${1:-\${21}}" ]
}
named() {
  if read -r file <"$ticket/pid-file" && read -r pid <"$file" && lives "$pid"; then
    set -- \${stat##*) }
    echo "$pid \${20}" >>"$ticket/pids"; rm -f "$ticket/pid-file"
  fi
  while read -r pid start; do lives "$pid" "$start" && return; done <"$ticket/pids"
  return 1
}
among() {
  carrier=$(exec grep -ls -e "$pattern" "$@")
  carrier=\${carrier#/proc/}; carrier=\${carrier%%/*}
  [ "$carrier" ]
}
between() {
  pid=$1 last=$2; set --
  while [ $((pid += 1)) -le "$last" ]; do [ -r /proc/$pid/environ ] && set -- "$@" /proc/$pid/environ; done
  [ $# != 0 ] && among "$@"
}
young() {
  read -r first forks <"$ticket/born" || return
  set -- $(exec grep -h -e '^Pid:' -e '^processes ' /proc/self/status /proc/stat)
  last=$2
  [ $# = 4 ] && [ "$last" -gt "$first" ] && [ $((last - first)) -lt 500 ] && [ $(($4 - forks)) -lt 2000 ]
}
newest() {
  read -r _ _ _ _ last </proc/loadavg && between $((last - 64 > first ? last - 64 : first)) "$last"
}
carried() {
  [ "$carrier" ] && lives "$carrier" "$since" && return
  if young; then between "$first" "$last"; else first=0; among /proc/[0-9]*/environ; fi || newest || return
  lives "$carrier" && set -- \${stat##*) } && since=\${20}
  return 0
}
drain() { while read -r _; do :; done; }
while drain; claimed && { named || { drain; named || carried; }; }; do
  case $((naps += 1)) in 1) nap=0.005 ;; [2-5]) nap=0.02 ;; ? | ??) nap=0.1 ;; *) nap=0.5 ;; esac
  sleep $nap || sleep 1
done
exec 4>&- 3>&-
exec rm -rf -- "$@"`;

/** Starts a ticket's keeper, in a session of its own. The caller has `hold` open. */
export function startKeeper(path: string, copy: string | undefined): Child {
  const paths = copy ? [path, copy] : [path];
  const hold = openSync(`${path}/hold`, constants.O_RDONLY);
  const keeps: number[] = [];
  try {
    for (const each of paths) keeps.push(holdPipe(`${each}/keep`));
    const keeper = startProcess(["/bin/sh", "-c", KEEPER, "allot-keeper", ...paths], {
      cwd: "/",
      env: { PATH: SYSTEM_PATH, LC_ALL: "C" },
      ownGroup: true,
      stdio: [hold, "ignore", "ignore", ...keeps],
    });
    keeper.unref();
    return keeper;
  } finally {
    for (const fd of [hold, ...keeps]) closeSync(fd);
  }
}

/** A line of a ticket's `pids`. The start time tells the process from a later one with its pid. */
export function pidLine(pid: number): string {
  const listed = pidInProc(pid);
  const stat = listed && statOf(listed);
  return stat ? `${listed} ${stat.start}\n` : "";
}

/** A ticket's `born`: the latest pid, and how many the machine has given out. Empty where that is not known. */
export function bornLine(): string {
  // /proc/loadavg counts in our pid namespace, whichever /proc lists.
  if (procIsForeign()) return "";
  try {
    const forks = /^processes ([1-9]\d*)$/m.exec(readFileSync("/proc/stat", "latin1"))?.[1];
    const latest = / ([1-9]\d*)\n/.exec(readFileSync("/proc/loadavg", "latin1"))?.[1];
    return forks && latest ? `${latest} ${forks}\n` : "";
  } catch {
    return "";
  }
}
