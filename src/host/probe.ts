import { signalPid } from "../system/signals.js";
import type { Env, Probe } from "./host.js";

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
  // Loaded here because it costs 2 ms, and detection seldom gets this far.
  const { spawnSync } = require("node:child_process") as typeof import("node:child_process");
  const asked = Number(env.ALLOT_PROBE_SECONDS);
  const seconds = asked > 0 && asked < 3600 ? asked : DEFAULT_SECONDS;
  const result = spawnSync("/bin/sh", ["-c", GUARD, "sh", command, ...args], {
    env: { ...env, PATH: `${env.PATH ?? ""}:/usr/bin:/bin`.replace(/^:/, "") },
    encoding: "utf8",
    stdio: ["ignore", "pipe", "ignore"],
    timeout: Math.ceil(seconds * 1000),
    // spawnSync takes this too, though its types do not say so.
    ...{ detached: true },
    killSignal: "SIGKILL",
    maxBuffer: 16 * 1024 ** 2,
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
