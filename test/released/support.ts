import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { standIns, user } from "../submit/support.js";
import { exec, ROOT } from "../support/allot.js";
import { identity, writeTree } from "./trees.mjs";

const HERE = join(ROOT, "test/released");

/** A folder each, as scripts/freeze-release.mjs wrote it. None is ever edited. */
export const RELEASES = readdirSync(HERE).filter((name) => existsSync(join(HERE, name, "surface.json")));

export const frozen = (release, name) =>
  JSON.parse(readFileSync(join(HERE, release, `${name}.json`), "utf8"));

/** Gives the user the fixture's files in place of their own, and returns it with its placeholders filled in. */
export function plant(me, fixture, more = {}) {
  const machine = Object.entries(identity()).map(([key, word]) => [key.toUpperCase(), word]);
  const places = { HOME: me.home, CWD: me.cwd, ROOT: ROOT.replace(/\/$/, ""), NODE: process.execPath };
  const words = { ...Object.fromEntries(machine), ...places, ...more };
  const fill = (_, key) => words[key] ?? expect.unreachable(`nothing stands for @${key}@`);
  const filled = JSON.parse(JSON.stringify(fixture).replace(/@([A-Z_]+)@/g, fill));
  rmSync(me.state, { recursive: true, force: true });
  writeTree(me.home, filled.home);
  writeTree(me.cwd, filled.cwd);
  return filled;
}

/** A Slurm that lists the lines in its file `queue`, and keeps no accounts. */
export function forgetfulSlurm() {
  const slurm = standIns({
    squeue: 'cat "$HERE/queue"',
    sbatch: "exit 1",
    scontrol: "exit 1",
    sacct: "exit 1",
  });
  const lists = (lines) => writeFileSync(join(slurm.here, "queue"), lines.join("\n"));
  lists([]);
  return { ...slurm, lists, places: { CLIENTS: slurm.here, SLURM_CONF: join(slurm.here, "slurm.conf") } };
}

/** Asks what the release was asked. Today's JSON may have more keys, but none fewer or different. */
export async function expectAnswers(me, answers, env = {}) {
  expect(answers).not.toEqual([]);
  for (const { args, status, json, stdout } of answers) {
    const now = await me.run(args, env);
    const what = `allot ${args.join(" ")}\n${now.stderr}`;
    expect(now.status, what).toBe(status);
    if (json) expect(JSON.parse(now.stdout), what).toMatchObject(json);
    else expect(now.stdout, what).toBe(stdout);
  }
}

/** Each item ended as it did under the release, with the same output. */
export function expectEnds(status, ends) {
  const items = (status.items ?? [status]).map((item) => {
    return { ...item, text: existsSync(item.output) ? readFileSync(item.output, "utf8") : null };
  });
  expect(items).toMatchObject(ends);
}

/** Runs a queued job's batch script as Slurm would. `exeDir` is where the executable now is. */
export async function expectToRunWhenDue(fixture, exeDir) {
  const slurm = forgetfulSlurm();
  const me = user(slurm.env);
  const { sbatch, pending, ends } = plant(me, fixture, { ...slurm.places, ID: "81", EXE_DIR: exeDir });
  const script = sbatch.at(-1);
  const indices = pending.items ? ends.map((_, index) => index + 1) : ["N/A"];
  slurm.lists(indices.map((index) => `81|${index}|PENDING|0|0:00|JobHeldUser|${script}`));
  expect(await me.json(["status", "slurm:81"])).toMatchObject(pending);

  const job = { SLURM_JOB_NODELIST: "node1", SLURMD_NODENAME: "node1", SLURM_JOB_NUM_NODES: "1" };
  const share = { SLURM_CPUS_ON_NODE: "1", SLURM_JOB_CPUS_PER_NODE: "1", SLURM_MEM_PER_NODE: "200" };
  const runs = indices.map(async (index, at) => {
    const array = pending.items && { SLURM_ARRAY_JOB_ID: "81", SLURM_ARRAY_TASK_ID: `${index}` };
    const env = { ...me.env, ...job, ...share, ...array, SLURM_JOB_ID: `${81 + at}` };
    const { exitCode, output } = ends[at];
    expect(await exec("/bin/sh", [script], { cwd: me.cwd, env })).toMatchObject({
      status: exitCode,
      stderr: "",
    });
    const trace = join(me.record("slurm:81"), `traces/${pending.items ? index : 0}.json`);
    expect(JSON.parse(readFileSync(trace, "utf8"))).toMatchObject({ id: "81", exitCode, output });
  });
  await Promise.all(runs);
  // So that the ends can come only from the traces.
  slurm.lists([]);
  expectEnds(await me.json(["status", "slurm:81"]), ends);
}
