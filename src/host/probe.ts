import { signalPid } from "../system/signals.js";
import { runBlocking } from "../system/spawn.js";
import type { Env } from "../units/env.js";

/** What a probing command such as `nvidia-smi` printed, or why there is no answer. */
export type Probe = { ok: true; stdout: string } | { ok: false; reason: string; missing: boolean };

/** Two seconds is too short for nvidia-smi on a busy node. */
const DEFAULT_SECONDS = 5;

// A tool that is stuck in the driver survives SIGKILL, and a synchronous call would wait for it for
// ever. So Node waits for this shell instead, which it can always kill, and the tool's pipe ends at the
// shell. They have a process group of their own, by which the tool is killed where it can be.
const GUARD = `
command -v "$1" >/dev/null || exit 127
out=$("$@" 2>&1)
status=$?
printf '%s\\n' "$out"
exit $status`;

export function probe(command: string, args: readonly string[], env: Env): Probe {
  const { env: probeEnv, seconds } = probeSettings(env);
  const result = runBlocking(["/bin/sh", "-c", GUARD, "sh", command, ...args], {
    env: probeEnv,
    stdio: ["ignore", "pipe", "ignore"],
    ownGroup: true,
    seconds,
  });
  const failed = (reason: string, missing = false): Probe => ({
    ok: false,
    reason: `${command} ${reason}`,
    missing,
  });
  if (result.status === 0) return { ok: true, stdout: result.stdout };
  if (result.signal && result.pid) {
    signalPid(-result.pid, "SIGKILL");
    return failed(`did not answer within ${seconds} s`);
  }
  if (result.status === 127 || result.error) return failed("is not on PATH", true);
  const said = result.stdout.trim().split("\n")[0];
  return failed(`exited with status ${result.status}${said ? `: ${said}` : ""}`);
}

/** Where a vendor's tool is looked for, and how long it may take. */
export function probeSettings(env: Env): { env: Env; seconds: number } {
  const asked = Number(env.ALLOT_PROBE_SECONDS);
  // WSL adds its own directory to a login's PATH, but not under ssh, sudo or systemd.
  const usual = `/usr/bin:/bin:${env.ALLOT_SYSROOT ?? ""}/usr/lib/wsl/lib`;
  return {
    env: { ...env, PATH: `${env.PATH ?? ""}:${usual}`.replace(/^:/, "") },
    seconds: asked > 0 && asked < 3600 ? asked : DEFAULT_SECONDS,
  };
}
