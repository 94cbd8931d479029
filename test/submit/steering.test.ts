import { mkdirSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadProfile } from "../../src/request/profile.js";
import { FINISHERS } from "../../src/schedulers/tables/finish.js";
import { attemptsInWorkers, nextInWorkers } from "../../src/submit/attempts/in-worker.js";
import { nextAttempt, rulesOf } from "../../src/submit/attempts/policy.js";
import { trialVerdict } from "../../src/submit/attempts/trial.js";
import { firstJobs } from "../../src/submit/backends/attempts/items/jobs.js";
import { CLAIM_DIRECTORIES, Claims } from "../../src/submit/backends/workers/claims.js";
import { itemsOf } from "../../src/submit/record/format.js";
import { writeTrace } from "../../src/submit/record/journal/traces.js";
import { samplesOf, workKey } from "../../src/submit/sizing/samples.js";
import { steeringOf } from "../../src/submit/steering/choices.js";
import { Turns } from "../../src/submit/worker/workers/turns.js";
import { scratch } from "../support/allot.js";

const GiB = 2 ** 30;
const REQUEST = { memory: "32G" };
const sweepOf = (size, steering, more = {}) => ({
  kind: "sweep",
  scheduler: "slurm",
  maxRunning: null,
  requests: [REQUEST],
  parts: [{ request: 0, items: [[1, size]] }],
  steering,
  ...more,
});

test.each([
  [["failed", "timeout"], "failed"],
  [["failed", "completed"], "passed"],
  [["running", "completed"], "open"],
  [["failed", "again"], "open"],
  [["again", "completed"], "passed"],
  [[], "passed"],
])("a trial of %j is %s", (states, verdict) => expect(trialVerdict(states)).toBe(verdict));

test("a killed run is a lower bound, and one that is unmeasured or still runs is no sample", () => {
  const outcomes = [
    {
      state: "completed",
      memoryBytes: 3,
      endedAt: 4,
      earlier: [{ state: "timeout", memoryBytes: 2, endedAt: 1 }],
    },
    { state: "out-of-memory", memoryBytes: 5, askedMemoryBytes: 8, endedAt: 2 },
    { state: "completed", memoryBytes: 4, lowerBound: true, endedAt: 3 },
    { state: "completed", endedAt: 5 },
    { state: "running", memoryBytes: 9, startedAt: 6 },
  ];
  expect(samplesOf(outcomes).map(({ bytes, lowerBound }) => `${lowerBound ? ">=" : ""}${bytes}`)).toEqual([
    ">=2",
    ">=8",
    ">=4",
    "3",
  ]);
});

test("an item grows to the user's request for nothing, and beyond it only by --max-memory", () => {
  const amounts = (finishing) => {
    const rules = rulesOf(sweepOf(9, { learn: {} }, { finishing }), 0);
    const attempts = [];
    for (let next = { memoryBytes: 5 * GiB }; next; next = nextAttempt(rules, attempts))
      attempts.push({ state: "out-of-memory", askedMemoryBytes: next.memoryBytes });
    return attempts.map(({ askedMemoryBytes }) => askedMemoryBytes / GiB);
  };
  expect(amounts(undefined)).toEqual([5, 10, 20, 32]);
  expect(amounts({ maxMemoryBytes: 50 * GiB })).toEqual([5, 10, 20, 32, 50]);
  const rules = rulesOf(sweepOf(9, { learn: {} }, { finishing: { retries: 1 } }), 0);
  const short = { state: "out-of-memory", askedMemoryBytes: GiB };
  expect(nextAttempt(rules, [short, short, { state: "failed", exitCode: 1 }])).toMatchObject({ number: 4 });
});

test("the first sending has the trial, or a few items where those that wait cannot be resized", () => {
  const sent = (size, steering, scheduler) => {
    const { parts, requests } = firstJobs(sweepOf(size, steering, { scheduler }), FINISHERS[scheduler], true);
    return [parts.flatMap(itemsOf).length, requests[0].memory];
  };
  const known = { [workKey(REQUEST)]: Array(4).fill({ bytes: 10 * GiB, lowerBound: false }) };
  expect(sent(900, { trial: 7 }, "slurm")).toEqual([7, "32G"]);
  expect(sent(900, { learn: {} }, "slurm")).toEqual([900, "32G"]);
  expect(sent(900, { learn: {} }, "pbs")).toEqual([5, "32G"]);
  expect(sent(12, { learn: {} }, "pbs")).toEqual([12, "32G"]);
  expect(sent(900, { learn: known }, "pbs")).toEqual([80, expect.stringMatching(/^1132\dM$/)]);
});

test("an item whose worker ends runs again three times for nothing, and then by the user's budget", () => {
  const attemptsUntilEnd = (finishing) => {
    let attempts = [];
    do attempts = attemptsInWorkers({ item: 1, at: 2, startedAt: 1, earlier: attempts }, { state: "lost" });
    while (nextInWorkers(finishing, attempts));
    return attempts.length;
  };
  expect([attemptsUntilEnd({}), attemptsUntilEnd({ retries: 2 })]).toEqual([4, 6]);
  const stopped = { item: 1, at: 2, startedAt: 1, endedAt: 2, exitCode: 0, stopped: true };
  expect(attemptsInWorkers(stopped, undefined)).toMatchObject([{ state: "preempted", requeued: true }]);
});

describe("workers' turns", () => {
  function workers(count, size, steering = {}) {
    const spool = scratch();
    for (const name of [...CLAIM_DIRECTORIES, "traces"]) mkdirSync(join(spool, name));
    const claims = new Claims(spool);
    const whole = { record: sweepOf(size, steering), spool, id: "1" };
    const all = Array.from(
      { length: count },
      (_, at) => new Turns(whole, claims, { name: `w${at}`, memoryBytes: (at + 1) * GiB }),
    );
    return { spool, claims, all };
  }

  test("each item goes to one worker, in order, also where NFS hides the others' claims", () => {
    fc.assert(
      fc.property(fc.array(fc.nat(3), { minLength: 40, maxLength: 60 }), fc.boolean(), (order, isStale) => {
        const { claims, all } = workers(4, 30);
        if (isStale) claims.isTaken = () => false;
        const taken = order.map((worker) => all[worker].take());
        expect(taken.map((turn) => turn.item ?? turn)).toEqual(
          order.map((_, at) => (at < 30 ? at + 1 : "none")),
        );
      }),
      { numRuns: 20 },
    );
  });

  test("nothing after a trial is taken until that has passed", () => {
    const {
      claims,
      all: [worker],
    } = workers(1, 3, { trial: 1 });
    expect([worker.take().item, worker.take()]).toEqual([1, "trial"]);
    claims.mark("trial-passed");
    expect(worker.take().item).toBe(2);
  });

  test("an offer is not taken for an item that has completed after all, nor by too small a worker", () => {
    const {
      spool,
      claims,
      all: [small, large],
    } = workers(2, 2);
    expect([small.take().item, small.take().item]).toEqual([1, 2]);
    writeTrace(spool, { item: 1, claim: 1, at: 2, startedAt: 1, endedAt: 2, exitCode: 0 });
    writeTrace(spool, { item: 2, claim: 1, at: 1, startedAt: 1 });
    claims.offer({ item: 1, claim: 2, notBefore: 0 });
    claims.offer({ item: 2, claim: 2, notBefore: 0, memoryBytes: 2 * GiB });
    expect(small.take()).toBe("none");
    expect(large.take()).toMatchObject({ item: 2, claim: 2, earlier: [{ state: "lost" }] });
  });
});

describe("the choices", () => {
  async function chosen(steering, { requests = [REQUEST], ...spec } = {}) {
    const env = { HOME: scratch() };
    const notes = [];
    const whole = { scheduler: "slurm", maxRunning: null, sweep: { entries: Array(9) }, steering, ...spec };
    const open = { spec: whole, profile: loadProfile({ env, cwd: env.HOME }), env };
    return { ...(await steeringOf(open, { command: ["step"], script: null, requests }, notes)), notes };
  }

  test.each([
    [{ trial: 1.5 }, {}, /--trial cannot be 1.5/],
    [{ workers: 2 }, { sweep: null }, /--workers is for a sweep/],
    [{ workerTime: "1h" }, {}, /how long each worker lasts/],
    [{ workers: 2, workerTime: "1h" }, { requests: [{ time: "1h" }] }, /too short for an item of --time 1h/],
    [{ workers: 2 }, { requests: [{ cpus: 1 }, { cpus: 2 }] }, /requests differ/],
    [{ learn: true }, { requests: [{}] }, /--learn needs the most/],
    [{ trial: 2 }, { scheduler: "kubernetes" }, /needs nodes that see your files/],
  ])("%j is refused with %j", (steering, spec, words) =>
    expect(chosen(steering, spec)).rejects.toThrow(words),
  );

  test("what cannot apply is left out, and said", async () => {
    expect(await chosen({ trial: 9 })).toEqual({ notes: [] });
    expect(await chosen({ learn: true }, { scheduler: "gridengine" })).toEqual({
      notes: [expect.stringContaining("h_vmem limits address space")],
    });
    expect(await chosen({ workers: 8 }, { maxRunning: 3, requests: [{ time: "10m" }] })).toMatchObject({
      workers: { count: 3, seconds: 4200 },
    });
  });
});
