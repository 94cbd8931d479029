import { SYSTEM_PATH } from "../system/programs.js";
import { self } from "../system/self.js";
import { shellLine, shellQuote } from "../units/shell.js";
import type { Hook } from "./settings.js";

export const LOG_FILE = "hooks.log";

/** What the queue runs. A privileged hook inherits the submitter's variables, and not even the shell may see those. */
export function queueSetting(hook: Hook, dir: string): string {
  return `root@/usr/bin/env -i /bin/sh ${dir}/${hook}`;
}

/** The script between Grid Engine and allot. It makes the exit status safe even where allot cannot start. */
export function wrapper(hook: Hook, dir: string): string {
  const [runtime = "", ...script] = self().direct;
  const outcome =
    hook === "epilog"
      ? "exit 0"
      : `case $status in 0) exit 0 ;; 99 | 124 | 137) exit 99 ;; esac
# qstat -j shows the first line of this file as the reason.
[ "$job" ] && printf '%s\\n' "$said" | tr -s '\\n ' ' ' >>"/proc/$PPID/cwd/error" && echo >>"/proc/$PPID/cwd/error"
exit 100`;
  return `#!/bin/sh
# Written by "allot hook gridengine install". Its settings are in settings.json.
PATH=${SYSTEM_PATH}
cd / || exit ${hook === "epilog" ? 0 : 100}
trap '' HUP INT TERM USR1 USR2 XCPU XFSZ PIPE

# The job's limits apply to its hooks too. Where they cannot be lifted, Node is told to need less.
for limit in -v -d -t -f; do ulimit $limit unlimited; done 2>/dev/null
ulimit -s 8192 2>/dev/null
small=${script.length > 0 ? `\n[ "$(ulimit -v)" = unlimited ] || small="--jitless --v8-pool-size=1"` : ""}

# Grid Engine stops the queue if a hook takes two minutes.
said=$(timeout -s KILL 100 env -i MALLOC_ARENA_MAX=1 ${shellQuote(runtime)} $small ${shellLine([...script, "hook", "gridengine", hook, "--dir", dir])} 2>&1)
status=$?
said=$(printf '%s\\n' "$said" | grep -v '^Warning: disabling flag')
case $status in 0 | 99 | 100) ;; *) said="allot: the ${hook} ended with status $status (address space: $(ulimit -v)) $said" ;; esac

job=
case $(cat "/proc/$PPID/comm") in sge_shepherd*) job=$(basename "$(readlink "/proc/$PPID/cwd")") ;; esac
if [ "$said" ]; then
  printf '%s\\n' "$said" >&2
  printf '%s\\n' "$(date '+%F %T') $(uname -n) ${hook} $job: $said" >>${shellQuote(`${dir}/${LOG_FILE}`)} ||
    logger -t allot -- "${hook} $job: $said"
fi
${outcome}
`;
}
