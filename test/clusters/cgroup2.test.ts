import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { GiB, MiB } from "../../src/units/memory.js";
import { ROOT } from "../support/allot.js";
import { script } from "./support.js";

const run = promisify(execFile);

/** What `allot job --json` said in each case of programs/cgroup2-init.sh. */
const reports = new Map<string, string>();
let guestConsole = "";

beforeAll(async () => {
  if (!existsSync(join(ROOT, "dist-exe/allot"))) await run("npm", ["run", "build:exe"], { cwd: ROOT });
  await run(script("cgroup2"), ["up"]);
  const { stdout, stderr } = await run(script("cgroup2"), ["boot"]);
  guestConsole = stderr;
  for (const [, name, output] of stdout.matchAll(/^(\w+) (.*)$/gm)) reports.set(name, output);
}, 600_000);

function jobUnder(name: string) {
  expect(reports.get(name), guestConsole).toBeTruthy();
  const job = JSON.parse(reports.get(name));
  expect(job.warnings).toEqual([]);
  return job;
}

test.each([
  ["quota", 2, "quota/cpu.max", 700, "quota/memory.max"],
  ["nested", 1, "parent/cpu.max", 500, "parent/memory.max"],
  ["namespace", 2, "cpu.max", 700, "memory.max"],
])("%s: the tightest cpu.max and memory.max are the limits", (name, cpus, cpuFile, memory, memoryFile) => {
  expect(jobUnder(name)).toMatchObject({
    cpus,
    memoryBytes: memory * MiB,
    sources: {
      cpus: expect.stringContaining(`/sys/fs/cgroup/${cpuFile}`),
      memoryBytes: `/sys/fs/cgroup/${memoryFile}`,
    },
  });
});

test("a cpuset limits the CPUs", () => {
  const { cpus, limits } = jobUnder("cpuset");
  expect(cpus).toBe(2);
  expect(limits).toContainEqual(
    expect.objectContaining({ value: 2, source: "/sys/fs/cgroup/cpuset/cpuset.cpus.effective" }),
  );
});

test("memory.high under memory.max is the limit", () => {
  expect(jobUnder("high")).toMatchObject({
    cpus: 4,
    memoryBytes: 400 * MiB,
    sources: { memoryBytes: "/sys/fs/cgroup/high/memory.high" },
  });
});

test("a weight is no limit", () => {
  const { cpus, memoryBytes } = jobUnder("weight");
  expect(cpus).toBe(4);
  expect(memoryBytes).toBeGreaterThan(1.8 * GiB);
  expect(memoryBytes).toBeLessThan(2 * GiB);
});
