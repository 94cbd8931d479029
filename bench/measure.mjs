import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const ALLOT = join(ROOT, "dist/allot.cjs");
export const EXECUTABLE = join(ROOT, "dist-exe/allot");

/** Few variables, so that none (NODE_EXTRA_CA_CERTS adds 60 ms to Node) tilts a comparison. */
export const ENV = { PATH: process.env.PATH, HOME: process.env.HOME };

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const scratches = [];
process.on("exit", () => {
  for (const dir of scratches) rmSync(dir, { recursive: true, force: true });
});

/** A directory that goes when the benchmark ends. */
export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "allot-bench-"));
  scratches.push(dir);
  return dir;
}

/** Runs a command to its end, and throws unless it succeeds. */
export function run([command, ...args], options = {}) {
  const result = spawnSync(command, args, { env: ENV, encoding: "utf8", maxBuffer: 2 ** 30, ...options });
  if (result.status !== 0) throw new Error(`${command} failed: ${result.error ?? result.stderr}`);
  return result;
}

/** The median milliseconds of each command. They take turns, so that drift hits all alike. */
export function race(commands, rounds, options = {}) {
  const times = Object.fromEntries(Object.keys(commands).map((name) => [name, []]));
  for (let round = -1; round < rounds; round++) {
    for (const [name, command] of Object.entries(commands)) {
      const start = performance.now();
      run(command, { stdio: ["ignore", "ignore", "pipe"], ...options });
      if (round >= 0) times[name].push(performance.now() - start);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, median(values)]));
}
