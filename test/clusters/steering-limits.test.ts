// --trial, --learn and --workers where they meet a limit: of the site, of a worker's time, or of memory.

import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { holds, standIns, untilFile, user } from "../submit/support.js";
import { until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const MiB = 2 ** 20;
const states = ({ attempts }) => attempts.map(({ state }) => state);
const asked = ({ attempts }) => attempts.map((attempt) => attempt.asked.memoryBytes / MiB);
const client = (me, command, ...args) => execFileSync(command, args, { env: me.env, encoding: "utf8" });
const hold = ["perl", "-e", holds("$ARGV[0]"), "{n}"];

/** A site whose sbatch refuses, in these words, any call that matches the shell pattern. */
function refusing(cluster: string, pattern: string, words: string) {
  const env = clusterEnv(cluster);
  const { here } = standIns({
    sbatch: `case "$* " in ${pattern}) echo "sbatch: error: ${words}" >&2; exit 1 ;; esac
      PATH=\${PATH##*"$HERE:"} exec sbatch "$@"`,
  });
  const me = user(env);
  me.env.PATH = `${here}:${me.env.PATH}`;
  return me;
}

describe("under a limit on queued jobs", () => {
  const site = () =>
    refusing(
      "slurm",
      "*--array=?-[3-9]*",
      "QOSMaxSubmitJobPerUserLimit: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
    );

  test("the items after a trial go a few at a time", async () => {
    const sweep = await site().json(["submit", "--wait", "--trial", "1", "--grid", "n=1..5", "true", "{n}"]);
    expect(sweep.counts).toEqual({ completed: 5 });
  });

  test("fewer workers are sent, but a first sending's refusal is the user's to see", async () => {
    const me = site();
    const flags = ["--workers", "8", "--grid", "n=1..9"];
    expect((await me.run(["submit", ...flags, "true", "{n}"])).stderr).toMatch(/as many jobs queued/);
    // The trial's worker is kept on item 2 until another has run the last.
    const body = "touch $0; [ $0 != 2 ] || until [ -e 9 ]; do sleep 0.1; done";
    const sweep = await me.json(["submit", "--wait", "--trial", "1", ...flags, "sh", "-c", body, "{n}"]);
    expect(sweep.counts).toEqual({ completed: 9 });
  });
});

test("a worker's time that the site refuses is named as that", async () => {
  const me = refusing("slurm", "*", "Requested time limit is invalid");
  const { stderr } = await me.run(["submit", "--workers", "1", "--grid", "n=1,2", "true", "{n}"]);
  expect(stderr).toMatch(/change --worker-time/);
});

test("a worker that is cancelled in the queue is not replaced before --after allows", async () => {
  const me = user(clusterEnv("slurm"));
  const earlier = await me.submit(untilFile("go"));
  const id = await me.submit(["--after", earlier, "--workers", "2", "--grid", "n=1..3", "ls", "go", "{n}"]);
  for (const name of ["1", "2", "3"]) me.write(name, "");
  const records = me.records().length;
  client(me, "scancel", `${id.split(":")[1]}_1`);
  await me.run(["status", id]);
  expect(me.records()).toHaveLength(records);
  me.write("go", "");
  expect((await me.json(["wait", id])).counts).toEqual({ completed: 3 });
});

test("an item with no --time that outlasts a whole worker is not run again", async () => {
  const me = user(clusterEnv("slurm"));
  const flags = ["--workers", "1", "--worker-time", "25s", "--grid", "s=600,0"];
  const { items } = await me.json(["submit", "--wait", ...flags, "sleep", "{s}"]);
  expect(items.map(states)).toEqual([["timeout"], ["completed"]]);
  expect(items[0].reason).toBe("it needs a longer --worker-time");
});

test("a requeued worker is replaced, and taken out of the queue", async () => {
  const me = user(clusterEnv("slurm"));
  const body = "[ $0-$ALLOT_ATTEMPT != 1-1 ] || { touch started; sleep 600; }";
  const id = await me.submit(["--workers", "1", "--grid", "n=1,2", "sh", "-c", body, "{n}"]);
  await until(
    () => me.has("started"),
    () => "the item to start",
    120,
  );
  const own = id.split(":")[1];
  client(me, "scontrol", "requeuehold", own);
  try {
    expect((await me.json(["wait", id])).counts).toEqual({ completed: 2 });
    const isQueued = () => client(me, "squeue", "-h", "-o", "%F").split("\n").includes(own);
    await until(
      () => !isQueued(),
      () => "it to leave the queue",
      60,
    );
  } finally {
    client(me, "scancel", "--quiet", own);
  }
});

describe("memory, on a Slurm with real limits", () => {
  test("a worker whose CPUs cannot share --max-memory evenly still takes the item", async () => {
    const me = user(clusterEnv("slurm-accounting"));
    const flags = ["--cpus", "2", "--memory-per-cpu", "100M", "--max-memory", "399M", "--workers", "1"];
    const { items } = await me.json(["submit", "--wait", ...flags, "--grid", "n=250", ...hold]);
    expect([states(items[0]), asked(items[0])]).toEqual([
      ["out-of-memory", "completed"],
      [200, 398],
    ]);
  });

  test("an item for which the site refuses a larger worker has run out", async () => {
    const me = refusing("slurm-accounting", "*--mem=400M*", "Memory specification can not be satisfied");
    const flags = ["--memory", "200M", "--max-memory", "9G", "--workers", "1"];
    const { items } = await me.json(["submit", "--wait", ...flags, "--grid", "n=250,1", ...hold]);
    expect(items.map(states)).toEqual([["out-of-memory"], ["completed"]]);
  });

  test("the status shows what waiting items were resized to", async () => {
    const me = user(clusterEnv("slurm-accounting"));
    const flags = ["--memory", "800M", "--learn", "--max-running", "1", "--grid", "n=1..5"];
    const { learned, items } = await me.json(["submit", "--wait", ...flags, "true", "{n}"]);
    expect(learned.memoryBytes / MiB).toBe(asked(items[4])[0]);
  });
});
