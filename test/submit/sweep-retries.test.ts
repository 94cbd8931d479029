// What a sweep and its retries know of each other. Slurm's clients are stand-ins, and the items' ends are written here.
import { readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listJobs, prune } from "../../src/submit/follow/list.js";
import { listedStatusOf } from "../../src/submit/follow/status/status.js";
import { addNote } from "../../src/submit/record/journal/notes.js";
import { attach, submit } from "../../src/submit/submit.js";
import { standIns, user } from "./support.js";

const HOUR = 3_600_000;

/** A sweep of four, slurm:1, whose last three have failed. */
async function failedSweep() {
  const clients = standIns({
    sbatch: `[ -e "$HERE/full" ] && { echo "sbatch: error: Batch job submission failed: QOS" >&2; exit 1; }
      for last; do :; done; id=$(grep -c ^sbatch "$HERE/calls")
      echo "$id|N/A|PENDING|0|0:00|Priority|$last" >>"$HERE/queue"; echo "$id"`,
    squeue: 'cat "$HERE/queue"',
    sacct: 'echo "Slurm accounting storage is disabled" >&2; exit 1',
    scontrol: "true",
  });
  const me = user(clients.env);
  const options = { to: "slurm", env: me.env, cwd: me.cwd };
  const job = (id) => attach(`slurm:${id}`, { env: me.env });
  const end = (id, states, endedAt = Date.now()) => {
    const times = { startedAt: endedAt - 1000, endedAt, seconds: 1 };
    const ended = Object.entries(states).map(([item, state]) => [Number(item), { state, ...times }]);
    addNote(me.record(`slurm:${id}`), { ended });
  };
  await submit(["step"], { ...options, each: ["a", "b", "c", "d"], request: { time: "1h" } });
  end(1, { 1: "completed", 2: "failed", 3: "timeout", 4: "failed" }, Date.now() - 2 * HOUR);
  return { ...clients, me, options, job, end };
}

const itemsOf = async (job) => (await job.status()).items.map(({ id, command }) => `${id} ${command[1]}`);

test("a sweep shows what its retries mended, and a later retry runs only what still fails", async () => {
  const { job, end, me } = await failedSweep();
  const first = await job(1).retryFailed({ request: { time: "4h" } });
  expect(await itemsOf(first)).toEqual(["slurm:2_2 b", "slurm:2_3 c", "slurm:2_4 d"]);
  for (const id of [1, 2]) await expect(job(id).retryFailed()).rejects.toThrow(/slurm:2 has not ended/);

  end(2, { 2: "completed", 3: "failed" });
  const second = await job(1).retryFailed();
  expect(await itemsOf(second)).toEqual(["slurm:3_3 c"]);
  expect(second.notes[1]).toBe("left out: 1 item that slurm:2 may still run");
  expect(await job(1).status()).toMatchObject({
    state: "running",
    counts: { completed: 2, pending: 2 },
    retriedBy: ["slurm:2", "slurm:3"],
  });

  end(2, { 4: "failed" });
  end(3, { 3: "completed" });
  expect(await itemsOf(await job(2).retryFailed())).toEqual(["slurm:4_4 d"]);
  end(4, { 4: "completed" });
  const { state, items } = await job(1).wait();
  expect(state).toBe("completed");
  expect(items[2].attempts.map(({ jobId, state, asked }) => [jobId, state, asked.timeSeconds])).toEqual([
    ["1", "timeout", 3600],
    ["2", "failed", 14_400],
    ["3", "completed", 14_400],
  ]);
  expect(items[2].used.timeSeconds).toBe(3);
  for (const id of [1, 2, 3]) expect(await job(id).retryFailed()).toBe(null);
  // The usage report counts each run once.
  const [own] = (await listJobs(me.env)).submissions;
  expect(listedStatusOf(own, () => true).items[2].attempts).toHaveLength(1);
});

test("a retry's result replaces the failed run's, even if it wrote none", async () => {
  const { job, end, me } = await failedSweep();
  await job(1).retryFailed();
  for (const [id, item] of ["11", "12", "13", "14", "22"])
    writeFileSync(join(me.record(`slurm:${id}`), `results/${item}-1.json`), `{"by": ${id}}`);
  end(2, { 2: "completed", 3: "completed" });
  expect(
    (await job(1).results()).map(({ result, problem, attempts }) => [result, problem, attempts]),
  ).toEqual([
    [{ by: 1 }, null, 1],
    [{ by: 2 }, null, 2],
    [null, "missing", 2],
    [null, null, 1],
  ]);
});

test("of two retries at once, one is sent", async () => {
  const { job, calls, me } = await failedSweep();
  const both = await Promise.allSettled([job(1).retryFailed(), job(1).retryFailed()]);
  expect(both.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
  expect([calls("sbatch").length, me.records().length]).toEqual([2, 2]);
});

test("a retry that was refused, or cancelled before it started, changes nothing", async () => {
  const { job, here, me } = await failedSweep();
  writeFileSync(join(here, "full"), "");
  await expect(job(1).retryFailed()).rejects.toThrow(/QOS/);
  rmSync(join(here, "full"));
  const { id } = await job("1_3").retryFailed();
  addNote(me.record(id), { ended: [[3, { state: "cancelled" }]] });
  expect(await job(1).status()).toMatchObject({
    counts: { completed: 1, failed: 2, timeout: 1 },
    retriedBy: [],
  });
  expect(await itemsOf(await job(1).retryFailed())).toHaveLength(3);
});

test("no retry is sent while an earlier one's record cannot be read", async () => {
  const { job, me } = await failedSweep();
  await job(1).retryFailed();
  writeFileSync(join(me.record("slurm:2"), "record.json"), "{");
  await expect(job(1).retryFailed()).rejects.toThrow(/is damaged/);
  expect((await job(1).status()).state).toBe("failed");
});

test("--after a sweep waits for its retry, and takes a mended one as completed", async () => {
  const { job, end, options, calls } = await failedSweep();
  const next = () => submit(["next"], { ...options, after: "slurm:1" });
  await expect(next()).rejects.toThrow(/slurm:1_2 has ended as failed/);
  await job(1).retryFailed();
  await next();
  expect(calls("sbatch").at(-1)).toMatch(/afterok:2\b/);
  end(2, { 2: "completed", 3: "completed", 4: "completed" });
  await next();
  expect(calls("sbatch").at(-1)).not.toContain("afterok");
});

test("a sweep and its retries are pruned together", async () => {
  const { job, end, me } = await failedSweep();
  await job(1).retryFailed();
  expect(await prune(0, me.env)).toEqual([]);
  end(2, { 2: "completed", 3: "completed", 4: "failed" }, Date.now() - HOUR / 2);
  // As if it had been sent back then.
  const path = join(realpathSync(me.record("slurm:1")), "record.json");
  writeFileSync(
    path,
    JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), submittedAt: Date.now() - 3 * HOUR }),
  );
  expect(await prune(3600, me.env)).toEqual([]);
  expect(await prune(0, me.env)).toEqual(["slurm:1", "slurm:2"]);
});

test("a retried item has its own number and file name, and its failed output is kept", async () => {
  const me = user();
  const command = ["sh", "-c", 'printf "one\\ntwo\\n$ALLOT_ITEM"; test $0 = ../x -o -e ok', "{dir}"];
  const sweep = await submit(command, {
    grid: { dir: ["../x", "a/b"] },
    output: "o/{dir}.log",
    env: me.env,
    cwd: me.cwd,
  });
  const logs = async (options) => {
    let text = "";
    for await (const chunk of sweep.logs(options)) text += Buffer.from(chunk);
    return text;
  };
  expect(await logs({ follow: true, failed: true, tail: 2 })).toBe("==> local:1_2 <==\ntwo\n2");
  me.write("ok", "");
  await sweep.retryFailed();
  expect((await sweep.wait()).state).toBe("completed");
  expect(readdirSync(join(me.cwd, "o")).sort()).toEqual([".._x.log", "a_b.log", "a_b.log.before-2"]);
  expect(await logs({ tail: 1 })).toBe("==> local:1_1 <==\n1\n==> local:1_2 <==\n2");
  expect(await logs({ failed: true })).toBe("");
});
