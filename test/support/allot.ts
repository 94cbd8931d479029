import { spawn } from "node:child_process";
import { chmodSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** The command under test. ALLOT_TEST_BIN points the same tests at the executable. */
export const ALLOT = process.env.ALLOT_TEST_BIN ?? join(ROOT, "dist/allot.cjs");

/** A directory that goes when the test ends. Other users can enter it. */
export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "allot-test-"));
  chmodSync(dir, 0o755);
  // A waiter that is still ending puts its ticket back, and rmSync's own retries do not look again.
  onTestFinished(async () => {
    await until(
      () => isRemoved(dir),
      () => `${dir} to be removed`,
      10,
    );
  });
  return dir;
}

export const BASE_PATH = `${dirname(process.execPath)}:${process.env.PATH}`;

/**
 * Starts a program with none of the test runner's variables but PATH, and a home of its own.
 * `done` gives {status, signal, stdout, stderr}; `sees(pattern)` waits for output on either stream.
 */
export function start(command, args, { env = {}, input, ...options } = {}) {
  const home = env.HOME ?? scratch();
  const child = spawn(command, args, {
    cwd: home,
    ...options,
    env: { PATH: BASE_PATH, HOME: home, ALLOT_LEASE_DIR: join(home, "leases"), ...env },
  });
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name]?.setEncoding("utf8").on("data", (text) => {
      seen[name] += text;
    });
  }
  child.stdin?.on("error", () => {}).end(input);
  onTestFinished(() => void (child.pid && child.kill("SIGKILL")));
  const done = new Promise<{ status: number | null; signal: string | null; stdout: string; stderr: string }>(
    (resolve, reject) => {
      child.on("error", reject).on("close", (status, signal) => resolve({ status, signal, ...seen }));
    },
  );
  const sees = (pattern: RegExp) =>
    until(
      () => pattern.exec(seen.stdout + seen.stderr),
      () => `${pattern} in ${JSON.stringify(seen)}`,
    );
  return { child, done, sees, seen };
}

export const exec = (command, args, options?) => start(command, args, options).done;
export const startAllot = (args, options?) => start(ALLOT, args, options);
export const allot = (args, options?) => exec(ALLOT, args, options);

/** Runs a reporting command with --json, and fails unless it succeeds. */
export async function allotJson([name, ...args], options?) {
  const { status, stdout, stderr } = await allot([name, "--json", ...args], options);
  if (status !== 0) throw new Error(`allot ${name} exited with ${status}: ${stderr}`);
  return JSON.parse(stdout);
}

/** Waits for a condition, not for a delay. Returns its first truthy value. */
export async function until(check, describe = () => String(check), seconds = 40) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const started = performance.now();
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${describe()}`);
    // A check that starts allot would otherwise take a whole core from the work that it waits for.
    const pause = Math.min(20 + performance.now() - started, 150);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/** Whether a process exists and is not a zombie. */
export function alive(pid) {
  try {
    return !/\) [ZX]/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

function isRemoved(dir) {
  try {
    rmSync(dir, { recursive: true, force: true });
    return true;
  } catch (error) {
    if (error.code !== "ENOTEMPTY") throw error;
    return false;
  }
}
