import type { Env, Probe } from "./host.js";

/** Two seconds is too short for nvidia-smi on a busy node. */
const DEFAULT_SECONDS = 5;

// A tool that is stuck in the driver survives SIGKILL, and a synchronous call would wait for it for
// ever. So Node waits for this shell instead, which it can always kill, and the tool's pipe ends
// at the shell. The background `sleep` ends the tool where that is possible.
const GUARD = `
command -v "$2" >/dev/null || exit 127
limit=$1; shift
out=$(exec 2>&1; "$@" & tool=$!
  (trap 'kill $nap; exit' TERM; sleep "$limit" & nap=$!; wait $nap && kill -9 $tool) >/dev/null 2>&1 & timer=$!
  wait $tool 2>/dev/null; status=$?; kill $timer 2>/dev/null; exit $status) 2>/dev/null
status=$?
printf '%s\\n' "$out"
exit $status`;

export function probe(command: string, args: readonly string[], env: Env): Probe {
  // Loaded here because it costs 2 ms, and detection seldom gets this far.
  const { spawnSync } = require("node:child_process") as typeof import("node:child_process");
  const asked = Number(env.ALLOT_PROBE_SECONDS);
  const seconds = asked > 0 && asked < 3600 ? asked : DEFAULT_SECONDS;
  const result = spawnSync("/bin/sh", ["-c", GUARD, "sh", String(seconds), command, ...args], {
    env: { ...env, PATH: `${env.PATH ?? ""}:/usr/bin:/bin`.replace(/^:/, "") },
    encoding: "utf8",
    stdio: ["ignore", "pipe", "ignore"],
    timeout: Math.ceil(seconds * 1000) + 500,
    killSignal: "SIGKILL",
    maxBuffer: 16 * 1024 ** 2,
  });
  const failed = (reason: string, missing = false): Probe => ({
    ok: false,
    reason: `${command} ${reason}`,
    missing,
  });
  if (result.status === 0) return { ok: true, stdout: result.stdout };
  if (result.status === 137 || result.signal) return failed(`did not answer within ${seconds} s`);
  if (result.status === 127 || result.error) return failed("is not on PATH", true);
  const said = result.stdout.trim().split("\n")[0];
  return failed(`exited with status ${result.status}${said ? `: ${said}` : ""}`);
}
