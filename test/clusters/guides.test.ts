// The guides, pasted into a shell on a real Slurm.
import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { user } from "../submit/support.js";
import { ALLOT, exec, ROOT, scratch } from "../support/allot.js";
import { filesOf, stepsOf } from "../support/manual.js";
import { ownSlurm } from "./own-slurm.js";
import { script } from "./support.js";

const site = ownSlurm({ SLURM_TEST_PORT: "17617" });

/** Gives all that the page's commands print. `before` is searched first for `python`. */
async function follow(guide: string, before = "") {
  const page = `docs/guides/${guide}.md`;
  const bin = scratch();
  symlinkSync(ALLOT, join(bin, "allot"));
  const me = user({ ...site, PATH: `${bin}:${before}${site.PATH}`, PYTHONPATH: join(ROOT, "python") });
  for (const [name, text] of filesOf(page)) me.write(name, text);
  const typed = ["exec 2>&1", ...stepsOf(page).map(({ command }) => command)].join("\n");
  const env = { ...me.env, PYTHONDONTWRITEBYTECODE: "1" };
  const { stdout } = await exec("bash", ["--norc", "-c", typed], { cwd: me.cwd, env });
  return { me, stdout };
}

test("training is resumed to its end, and gets advice", async () => {
  const { stdout } = await follow("checkpointing");
  // A busy machine may need a third attempt.
  expect(stdout).toMatch(/^allot: slurm:\d+ completed\n {2}\d attempts: \d timeout, 1 completed$/m);
  expect(stdout).toMatch(/advice: .* of 8 GiB was used; ask for --memory \d+M$/m);
  expect(stdout).toMatch(/^saved at step (\d+)\nallot: attempt 2 starts.*\nstarting at step \1$/m);
  expect(stdout).toMatch(/saved at step 60\n$/);
});

test("a sweep learns its memory, and gives the table that is shown", async () => {
  const { me, stdout } = await follow("sweep");
  expect(stdout).toContain("failed: 4 completed, 2 failed");
  expect(stdout).toMatch(/learned: 1\d\d MiB, from \d runs/);
  // Up to the times, which vary.
  const rowsOf = (text) => text.match(/^\d +[\d.]+ +\d+ .*(completed|failed) +1 /gm);
  const { shown } = stepsOf("docs/guides/sweep.md").find(({ command }) => command.includes("--sort"));
  expect(rowsOf(shown)).toHaveLength(6);
  expect(rowsOf(stdout)).toEqual(rowsOf(shown));
  expect(me.read("results.csv").trim().split("\n")).toHaveLength(7);
});

test("a Python map runs as Slurm's jobs", async () => {
  const withCloudpickle = execFileSync(script("tools"), ["python"], { encoding: "utf8" }).trim();
  const { me, stdout } = await follow("python", `${withCloudpickle}/bin:`);
  expect(stdout).toBe("[0, 1, 4, 9, 16]\n");
  expect(await me.json(["status"])).toMatchObject([{ scheduler: "slurm", counts: { completed: 5 } }]);
});
