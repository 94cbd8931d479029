// --trial, --learn and --workers. Until a sweep has ended, no allot runs on the submitting side, unless a test is about that.

import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { copyForOthers, holds, mostAtOnce, user } from "../submit/support.js";
import { until } from "../support/allot.js";
import { ownAccountingSlurm } from "./own-slurm.js";
import { clusterEnv } from "./support.js";

const MiB = 2 ** 20;
const sh = (text) => ["sh", "-c", text, "{}"];
const states = ({ attempts }) => attempts.map(({ state }) => state);
const numbers = (first, last) => Array.from({ length: last - first + 1 }, (_, at) => first + at);
const lines = (me, name) => (me.has(name) ? me.read(name).trim().split("\n").filter(Boolean) : []);
const sorted = (me, name) =>
  lines(me, name)
    .map(Number)
    .sort((a, b) => a - b);
const happens = (what, check) => until(check, () => what, 220);
const client = (me, command, ...args) => execFileSync(command, args, { env: me.env, encoding: "utf8" });

function userOn(scheduler) {
  const me = user(clusterEnv(scheduler), scheduler === "htcondor" ? copyForOthers() : undefined);
  chmodSync(me.cwd, 0o777);
  return me;
}

/** By a job that waits for it, and so without looking at it. */
async function unwatched(me, id) {
  await me.submit(["--after-any", id, "touch", "over"]);
  await happens(`${id} to end`, () => me.has("over"));
  return me.json(["wait", id]);
}

/** The scheduler's jobs for a submission: workers and follow-up jobs. */
function jobCount(me, id) {
  const recordOf = (directory) => JSON.parse(readFileSync(join(directory, "record.json"), "utf8"));
  const { tag } = recordOf(me.record(id));
  const sendings = readdirSync(join(me.state, "jobs")).filter((name) => name.startsWith(`${tag}.`));
  const ranges = sendings.flatMap((name) =>
    recordOf(join(me.state, "jobs", name)).parts.flatMap(({ items }) => items),
  );
  return ranges.reduce((total, [first, last]) => total + last - first + 1, 0);
}

/** In an item: the pid of its worker, which is its reaper's parent. */
const WORKER_PID = "$(cut -d' ' -f4 /proc/$PPID/stat)";

describe.each(["slurm", "gridengine", "htcondor"])("on %s", (scheduler) => {
  test("a trial that fails stops the sweep, and its retry tries again before the rest", async () => {
    const me = userOn(scheduler);
    const body = "test -e fixed || { echo typo >&2; exit 2; }; echo $0 >> ran";
    const id = await me.submit(["--grid", "n=1..5", "--trial", "2", "sh", "-c", body, "{n}"]);
    expect(await unwatched(me, id)).toMatchObject({
      state: "failed",
      counts: { failed: 2, cancelled: 3 },
      reason: expect.stringContaining("the rest never started"),
      lastLines: ["typo"],
    });
    expect(me.has("ran")).toBe(false);

    me.write("fixed", "");
    await me.submit(["--retry-failed", id, "--workers", "2"]);
    await happens("all items to run", () => lines(me, "ran").length === 5);
    expect(lines(me, "ran").slice(0, 2).sort()).toEqual(["1", "2"]);
    expect((await me.json(["wait", id])).counts).toEqual({ completed: 5 });
  });
});

describe.each(["slurm", "gridengine"])("workers on %s", (scheduler) => {
  test("2,000 items take at most 10 jobs, and a killed worker costs only the item that it had", async () => {
    const me = userOn(scheduler);
    me.write("items", numbers(1, 2000).join("\n"));
    const body = `[ $0-$ALLOT_ATTEMPT = 700-1 ] && { kill -KILL ${WORKER_PID}; sleep 600; }; echo $0 >> ran`;
    const id = await me.submit(["--each", "items", "--workers", "3", "--output", "out/", ...sh(body)]);
    const sweep = await unwatched(me, id);
    expect(sweep.counts).toEqual({ completed: 2000 });
    expect(sorted(me, "ran")).toEqual(numbers(1, 2000));
    expect(sweep.items.filter(({ attempts }) => attempts.length > 1).map(states)).toEqual([
      ["lost", "completed"],
    ]);
    expect(jobCount(me, id)).toBeLessThanOrEqual(10);
  });

  test("the scheduler's own cancel of all of them ends the sweep", async () => {
    const me = userOn(scheduler);
    const id = await me.submit([
      "--grid",
      "n=1..9",
      "--workers",
      "1",
      "sh",
      "-c",
      "echo $0 >> ran; sleep 600",
      "{n}",
    ]);
    await happens("an item to start", () => lines(me, "ran").length > 0);
    client(me, scheduler === "slurm" ? "scancel" : "qdel", id.split(":")[1]);
    expect(await me.json(["wait", id])).toMatchObject({ state: "cancelled", counts: { cancelled: 9 } });
    expect(lines(me, "ran")).toEqual(["1"]);
  });
});

describe("workers on Slurm", () => {
  test("start nothing that could outlast them, and are replaced while work remains", async () => {
    const me = userOn("slurm");
    // Of 60 s, one keeps 10 to leave, so it starts items of 30 s in its first 20.
    const flags = ["--grid", "n=1..3", "--workers", "1", "--time", "30s", "--worker-time", "60s"];
    const body = "echo + >> ran; [ $0 = 1 ] && sleep 21; echo - >> ran";
    const { items, counts } = await unwatched(me, await me.submit([...flags, "sh", "-c", body, "{n}"]));
    expect(counts).toEqual({ completed: 3 });
    expect(items.map(({ attempts }) => attempts.length)).toEqual([1, 1, 1]);
    expect(items[1].attempts[0].jobId).not.toBe(items[0].attempts[0].jobId);
    expect(mostAtOnce(me.read("ran"))).toBe(1);
  });

  test("each item has its own limit, retries, result, frozen code and cancel", async () => {
    const me = userOn("slurm");
    me.write(
      "step",
      `case $1-$ALLOT_ATTEMPT in
         flaky-1|broken-*) echo "$1 broke"; exit 3 ;;
         slow-*) touch ${me.cwd}/started; sleep 600 ;;
       esac
       echo "{\\"attempt\\": $ALLOT_ATTEMPT}" >"$ALLOT_RESULT"`,
    );
    execFileSync("git", ["init", "-q"], { cwd: me.cwd });
    const flags = ["--workers", "1", "--retries", "1", "--freeze", "--trial", "1"];
    const id = await me.submit([
      ...flags,
      "--grid",
      "name=good,flaky,broken,slow,unwanted,last",
      "sh",
      "step",
      "{name}",
    ]);
    me.write("step", "exit 9");
    await happens("the slow item to start", () => me.has("started"));
    expect((await me.json(["status", `${id}_4`])).state).toBe("running");
    await me.run(["cancel", `${id}_5`]);
    await me.run(["cancel", `${id}_4`]);
    await me.json(["wait", id]);
    const rows = await me.json(["results", id]);
    expect(rows.map(({ state, attempts, result }) => [state, attempts, result?.attempt])).toEqual([
      ["completed", 1, 1],
      ["completed", 2, 2],
      ["failed", 2, undefined],
      ["cancelled", 1, undefined],
      ["cancelled", 0, undefined],
      ["completed", 1, 1],
    ]);
    expect((await me.run(["logs", `${id}_3`])).stdout).toMatch(
      /^broken broke\nallot: attempt 2.*\nbroken broke\n$/,
    );

    const slow = await me.json([
      "submit",
      "--workers",
      "1",
      "--time",
      "2s",
      "--grid",
      "s=600,0",
      "--wait",
      "sleep",
      "{s}",
    ]);
    expect(slow.items.map(states)).toEqual([["timeout"], ["completed"]]);
  });

  test("an item that kills every worker is given up, and the others run", async () => {
    const me = userOn("slurm");
    const body = `[ $0 = 1 ] && { kill -KILL ${WORKER_PID}; sleep 600; }; true`;
    const id = await me.submit(["--grid", "n=1,2", "--workers", "1", "sh", "-c", body, "{n}"]);
    expect((await unwatched(me, id)).items.map(states)).toEqual([Array(4).fill("lost"), ["completed"]]);
  });
});

describe("--learn, on a Slurm with real limits", () => {
  const { env } = ownAccountingSlurm("26937");
  const asked = ({ attempts }) => attempts.map((attempt) => attempt.asked.memoryBytes / MiB);
  const hold = ["perl", "-e", holds("$ARGV[0]"), "{}"];

  test("a sweep shrinks its requests and survives an outlier, and a later job of its name starts small", async () => {
    const me = user(env);
    me.write("items", [80, 80, 80, 80, 80, 80, 80, 80, 80, 80, 80, 250].join("\n"));
    const flags = ["--memory", "800M", "--learn", "--name", "step"];
    const sweep = await unwatched(
      me,
      await me.submit([...flags, "--trial", "3", "--each", "items", ...hold]),
    );
    expect(sweep.counts).toEqual({ completed: 12 });
    expect(sweep.items.slice(0, 3).map(asked)).toEqual([[800], [800], [800]]);
    expect(Math.max(...sweep.items.slice(3, 11).map((item) => asked(item)[0]))).toBeLessThan(400);
    expect(states(sweep.items[11]).slice(-2)).toEqual(["out-of-memory", "completed"]);
    expect(sweep.learned.runs).toBeGreaterThanOrEqual(3);

    const { stderr, stdout } = await me.run(["submit", ...flags, "true"]);
    expect(stderr).toMatch(/--learn asks for \d+ MiB, from 12 runs, the largest/);
    expect(asked(await me.json(["wait", stdout.trim()]))[0]).toBeLessThan(800);
    expect((await me.run(["submit", ...flags, "--cpus", "2", "--dry-run", "true"])).stderr).toMatch(
      /too few runs/,
    );
  });

  test("items that wait in the queue are resized as others end", async () => {
    const me = user(env);
    me.write("items", Array(10).fill(40).join("\n"));
    const id = await me.submit([
      "--memory",
      "800M",
      "--learn",
      "--max-running",
      "1",
      "--each",
      "items",
      ...hold,
    ]);
    const { items } = await unwatched(me, id);
    expect(new Set(items.map(({ attempts }) => attempts[0].jobId)).size).toBe(1);
    expect(items.map((item) => asked(item)[0] < 200)).toEqual([false, false, false, ...Array(7).fill(true)]);
  });

  test("workers that are far too large make way, and an outlier gets a larger one", async () => {
    const me = user(env);
    me.write("items", [...Array(19).fill(20), 250].join("\n"));
    const id = await me.submit(["--memory", "800M", "--learn", "--workers", "1", "--each", "items", ...hold]);
    const { items, counts } = await unwatched(me, id);
    expect(counts).toEqual({ completed: 20 });
    expect(asked(items[0])).toEqual([800]);
    expect(asked(items[10])[0]).toBeLessThan(200);
    expect(states(items[19]).slice(-2)).toEqual(["out-of-memory", "completed"]);
  });
});
