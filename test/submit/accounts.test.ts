// What Slurm's queue and accounting tell, from their recorded output.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fullShapeOf } from "../../src/request/shape.js";
import { parseSacct } from "../../src/schedulers/slurm/control-accounts.js";
import { parseAccountEntries, parseQueueEntries } from "../../src/schedulers/slurm/control-directory.js";
import { outputFromSubmitLine } from "../../src/schedulers/slurm/output-file.js";
import { unrecordedStatuses } from "../../src/submit/follow/unrecorded.js";
import { decideState } from "../../src/submit/record/outcome.js";
import { attach, submit } from "../../src/submit/submit.js";
import { ROOT, scratch } from "../support/allot.js";
import { standIns, user } from "./support.js";

const MiB = 2 ** 20;
const recorded = (name) =>
  readFileSync(join(ROOT, "test/fixtures/control/recorded", name), "utf8").replaceAll("^_", "\x1f");
const accounts = parseAccountEntries(recorded("sacct.txt"), "ada");
const account = (id, index?) => accounts.find((entry) => entry.id === id && entry.index === index);

describe("sacct", () => {
  test("steps, signals and ranges", () => {
    expect(account("3")).toMatchObject({ state: "completed", steps: { outOfMemory: "0" } });
    expect(account("4")).toMatchObject({ state: "out-of-memory", steps: { outOfMemory: "batch" } });
    expect(account("18")).toMatchObject({ state: "preempted", request: { time: undefined } });
    expect(account("21")).toMatchObject({ state: "failed", notLaunched: true });
    expect(account("21").exitCode).toBeUndefined();
    // The range 5-30 still holds the element that had started.
    expect(account("6", 5)).toMatchObject({ elementId: "14", seconds: 2, request: { time: "300s" } });
    expect(account("6", 30)).toMatchObject({ state: "cancelled", startedAt: undefined });
  });

  test("the memory of several tasks is only a floor", () => {
    expect(account("5")).toMatchObject({
      name: "two|n",
      host: "n1",
      memoryBytes: 106807296,
      lowerBound: true,
      request: { nodes: 2, cpusPerNode: 2, memory: "400M" },
    });
  });

  test.each([
    ["one task that ran for long", "COMPLETED|0:0|600|09:00|100M|1|1|mem=100M", 100, undefined],
    ["one that was killed", "CANCELLED|0:15|600|09:00|100M|1|1|mem=100M", 100, true],
    ["four tasks on two nodes", "COMPLETED|0:0|600|09:00|100M|2|4|cpu=09:00,mem=380M,vmem=9G", 190, true],
  ])("%s", (_, step, memory, lowerBound) => {
    const [job] = parseSacct(
      `7|COMPLETED|0:0|600|09:00||1||\n7.batch|COMPLETED|0:0|600|00:00|1M|1|1|\n7.0|${step}`,
    );
    expect([job.memoryBytes, job.lowerBound]).toEqual([memory * MiB, lowerBound]);
  });
});

test("squeue: requests, and output paths as far as they are known", () => {
  const entries = parseQueueEntries(recorded("squeue.txt"), "ada");
  expect(entries.map((entry) => entry.output())).toEqual([
    "/home/ada/slurm-226_5.out",
    "/home/ada/logs/ada-%-0227.txt",
    undefined,
    "/home/ada/slurm-226_4.out",
  ]);
  expect(entries.slice(1)).toMatchObject([
    { command: [], request: { gpusPerNode: 2 } },
    {
      command: ["/home/ada/j.sh", "one"],
      startedAt: undefined,
      request: { name: "a|b", nodes: 2, cpusPerNode: 3, gpusPerNode: 2, memory: "1024M", time: "5400s" },
    },
    { state: "running", elementId: "228", host: "node3", startedAt: 1798218912000, endedAt: undefined },
  ]);
});

test.each([
  ["sbatch job.sh -o data", "by-script-7"],
  ["sbatch -o by-line-%j job.sh", "by-line-7"],
  ["sbatch --wrap sort -o data", "slurm-7.out"],
  ["sbatch gone.sh -o data", "slurm-7.out"],
])("the output of %s", (line, name) => {
  const cwd = scratch();
  for (const file of ["data", "by-script-7", "by-line-7", "slurm-7.out"]) writeFileSync(join(cwd, file), "");
  writeFileSync(join(cwd, "job.sh"), "#!/bin/sh\n#SBATCH -t 5 --output=by-script-%j\n");
  expect(outputFromSubmitLine(line.split(" "), { id: "7", name: "x", cwd, user: "ada" })).toBe(
    join(cwd, name),
  );
});

const whole = {
  item: 0,
  startedAt: 1000,
  at: 5000,
  endedAt: 5000,
  exitCode: 0,
  cpuSeconds: 0.1,
  memoryBytes: MiB,
};
const unseen = { ...whole, unseenTasks: true };

test.each([
  [
    "a success that was seen whole does not wait",
    { trace: whole, accounts: "awaited" },
    { certainty: "sure" },
  ],
  [
    "one with unseen tasks does",
    { trace: unseen, accounts: "awaited" },
    { state: "running", certainty: "due" },
  ],
  [
    "but not for long",
    { trace: unseen, accounts: "late" },
    { state: "completed", certainty: "due", lowerBound: true },
  ],
  [
    "a step overrules exit 0",
    { trace: unseen, report: account("3") },
    { state: "out-of-memory", memoryBytes: undefined },
  ],
  [
    "but not a cancellation",
    { trace: { ...unseen, stopped: true, exitCode: 143 }, report: { ...account("3"), state: "cancelled" } },
    { state: "cancelled", reason: "step 0 ran out of memory" },
  ],
  [
    "unseen tasks have the accounting's figures",
    { trace: unseen, report: account("5") },
    { memoryBytes: 106807296, cpuSeconds: 0.628, lowerBound: true },
  ],
  ["whole figures stay", { trace: whole, report: account("5") }, { memoryBytes: MiB, lowerBound: undefined }],
  [
    "allot's own process is not the job's memory",
    { trace: { ...whole, memoryBytes: undefined }, report: { ...account("6", 1), memoryBytes: 40 * MiB } },
    { memoryBytes: undefined },
  ],
  [
    "a job that was killed used at least what it last told",
    { trace: { ...whole, endedAt: undefined }, report: { id: "1", state: "timeout" } },
    { memoryBytes: MiB, lowerBound: true },
  ],
])("%s", (_, evidence, expected) => {
  const shape = fullShapeOf({ memory: "400M" });
  const state = decideState({ shape, listedAt: 9000, messages: () => ({ text: "" }), ...evidence });
  expect(Object.fromEntries(Object.keys(expected).map((key) => [key, state[key]]))).toEqual(expected);
});

/** A Slurm that is set up here, and whose clients print the files `queue` and `accounts`. */
function slurm() {
  const clients = standIns({
    sbatch: 'for last; do :; done; echo "$last" >"$HERE/script"; echo 1',
    squeue: 'cat "$HERE/queue"',
    sacct: 'cat "$HERE/accounts"',
    scancel: "",
  });
  const put = (name, text) => writeFileSync(join(clients.here, name), text);
  for (const name of ["queue", "accounts", "slurm.conf"]) put(name, "");
  const me = user({ ...clients.env, SLURM_CONF: join(clients.here, "slurm.conf") });
  return { me, put, calls: clients.calls, here: clients.here, replace: clients.put };
}

test("an end waits for an accounting that is a moment behind", async () => {
  const { me, put, here, calls, replace } = slurm();
  const job = await submit(["true"], { env: me.env, cwd: me.cwd });
  const now = Date.now();
  const trace = { ...unseen, startedAt: now, at: now, endedAt: now };
  writeFileSync(join(me.record(job.id), "traces/0.json"), JSON.stringify(trace));
  put("queue", `1|N/A|COMPLETED|0|0:01|None|${readFileSync(join(here, "script"), "utf8")}`);
  put("accounts", "1|RUNNING|0:0|1|00:00||1||\n");
  expect((await job.status()).state).toBe("running");
  replace("sacct", "echo '1|COMPLETED|0:0|1|00:01||1||'; echo '1.0|OUT_OF_MEMORY|0:125|1|00:01|0|1|1|'");
  expect((await job.wait()).state).toBe("out-of-memory");
  expect((await attach(job.id, { env: me.env }).status()).state).toBe("out-of-memory");
  expect(calls("sacct")).toHaveLength(2);
});

test("a cancel does not reach a later job that was given the id", async () => {
  const { me, put, calls } = slurm();
  put("queue", recorded("squeue.txt"));
  const job = attach("225", { env: me.env });
  expect(await job.status()).toMatchObject({ id: "slurm:225", state: "pending" });
  put("queue", recorded("squeue.txt").replaceAll("1798218912", "1798219999"));
  await job.cancel();
  expect(calls("scancel")).toEqual([]);
  expect((await job.status()).state).toBe("lost");
});

test("a silent Slurm is not taken for one that has no such job", async () => {
  const { me, replace } = slurm();
  replace("sacct", "echo 'sacct: error: Problem talking to the database: Connection refused' >&2; exit 1");
  await expect(attach("5", { env: me.env }).status()).rejects.toMatchObject({ code: "scheduler" });
  await expect(unrecordedStatuses(me.env, { since: 0 })).rejects.toMatchObject({ code: "scheduler" });
  expect(() => attach("pbs:5", { env: me.env })).toThrow(/no record/);
});

test("with no Slurm set up, an unknown id throws at once and nothing is listed", async () => {
  const { env } = user();
  expect(() => attach("slurm:5", { env })).toThrow(/no record/);
  expect(await unrecordedStatuses(env, { since: 0 })).toEqual([]);
});
