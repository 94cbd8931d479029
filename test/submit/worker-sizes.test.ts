import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FINISHERS } from "../../src/schedulers/tables/finish.js";
import { plannedFollowUp } from "../../src/submit/backends/attempts/follow-up.js";
import { newItemsNow } from "../../src/submit/backends/attempts/items/jobs.js";
import { withMemory } from "../../src/submit/backends/attempts/prepared.js";
import { CLAIM_DIRECTORIES, Claims } from "../../src/submit/backends/workers/claims.js";
import { memoriesOf } from "../../src/submit/backends/workers/send.js";
import { Turns } from "../../src/submit/worker/workers/turns.js";
import { scratch } from "../support/allot.js";

const MiB = 2 ** 20;
const sweepOf = (size, more = {}) => ({
  tag: "a",
  scheduler: "slurm",
  requests: [{ memory: "200M" }],
  parts: [{ request: 0, items: [[1, size]] }],
  ...more,
});

test("memory for each CPU is never under what was learned, nor over the most", () => {
  const request = { cpus: 64, memoryPerCpu: "100M" };
  const shares = [60, 100, 12_799].map((mebibytes) => withMemory(request, mebibytes * MiB).memoryPerCpu);
  expect(shares).toEqual(["1M", "2M", "199M"]);
});

test("an outlier gets one larger worker, and the others stay as they are", () => {
  expect(memoriesOf(4, 10, [5, 40])).toEqual([40, 10, 10, 10]);
  expect(memoriesOf(1, 10, [20, 40])).toEqual([40]);
  expect(memoriesOf(2, 0, [])).toEqual([undefined, undefined]);
});

/** A worker that has had the first turn of a sweep's only item. */
function afterFirstTurn() {
  const spool = scratch();
  for (const name of [...CLAIM_DIRECTORIES, "traces"]) mkdirSync(join(spool, name));
  const claims = new Claims(spool);
  const record = sweepOf(1, { finishing: { retries: 1 } });
  const turns = new Turns({ record, spool, id: "1" }, claims, { name: "w", memoryBytes: MiB });
  turns.take();
  return { traces: join(spool, "traces"), claims, turns };
}

test("an item that was short of time waits for a new worker", () => {
  const { claims, turns } = afterFirstTurn();
  claims.offer({ item: 1, claim: 2, notBefore: 0, needsNewWorker: true });
  expect([turns.take(false), turns.take(true).claim]).toEqual(["none", 2]);
});

test("an item that failed on a full disk runs again only when there is room, and that attempt counts", () => {
  const { traces, claims, turns } = afterFirstTurn();
  const end = JSON.stringify({ at: 2, startedAt: 1, endedAt: 2, exitCode: 1 });
  writeFileSync(join(traces, `1.end.${Buffer.from(end).toString("base64url")}`), "");
  claims.offer({ item: 1, claim: 2, notBefore: 0 });
  // For one try, since the worker removes it.
  symlinkSync("/dev/full", join(traces, ".room-w"));
  expect(turns.take()).toBe("none");
  expect(turns.take()).toMatchObject({ claim: 2, earlier: [{ state: "failed" }] });
});

test("the follow-up job of a large sweep of small items has room for them all", () => {
  const memoryFor = (size) =>
    plannedFollowUp({ record: sweepOf(size), spec: {} }, [], FINISHERS.slurm).record.requests[0].memory;
  expect([1000, 100_000].map(memoryFor)).toEqual(["200M", "590M"]);
});

test("HTCondor learns in stages under a cap, where the items that wait are no jobs yet", () => {
  const sent = (maxRunning) =>
    newItemsNow(sweepOf(90, { steering: { learn: {} }, maxRunning }), FINISHERS.htcondor, Array(90), 0)
      .length;
  expect([null, 2].map(sent)).toEqual([90, 5]);
});
