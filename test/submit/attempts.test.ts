import fc from "fast-check";
import { expect, test } from "vitest";
import { fullShapeOf } from "../../src/request/shape.js";
import { nextAttempt, whyNotAgain } from "../../src/submit/attempts/policy.js";
import { afterWarning, leadOf, schedulerWarns } from "../../src/submit/attempts/warning.js";
import { decideState } from "../../src/submit/record/outcome.js";

const GiB = 2 ** 30;
const ENDS = ["completed", "failed", "timeout", "out-of-memory", "preempted", "cancelled", "lost"];
const ended = (state, more = {}) => ({ state, exitCode: 1, endedAt: 0, askedMemoryBytes: GiB, ...more });

test.each([
  [{ resume: 1 }, ["timeout", "preempted", "lost"]],
  [{ retries: 1 }, ["failed", "preempted", "lost"]],
  [{ maxMemoryBytes: 2 * GiB }, ["out-of-memory"]],
  [{ stallSeconds: 5, retries: 0 }, []],
])("%o runs again after %o", (finishing, states) => {
  expect(ENDS.filter((state) => nextAttempt(finishing, [ended(state)]))).toEqual(states);
});

test("beside --resume, preemption is not paid for by --retries", () => {
  const both = { resume: 1, retries: 5 };
  expect(nextAttempt(both, [ended("preempted"), ended("failed")])).toMatchObject({ number: 3 });
  expect(nextAttempt(both, [ended("preempted"), ended("lost")])).toBeUndefined();
  expect(whyNotAgain(both, ended("lost"))).toBe("--resume 1 is used up");
});

test("a command that cannot start is not retried, and the scheduler's own requeues cost nothing", () => {
  for (const exitCode of [126, 127])
    expect(nextAttempt({ retries: 3 }, [ended("failed", { exitCode })])).toBeUndefined();
  const requeued = ended("preempted", { requeued: true });
  expect(nextAttempt({ resume: 1 }, [requeued, requeued, ended("timeout")])).toMatchObject({ number: 4 });
});

test("the pause doubles up to four minutes, and memory up to the most", () => {
  const pauseAfter = (failures) =>
    nextAttempt({ retries: 99 }, Array(failures).fill(ended("failed"))).notBefore;
  expect([1, 2, 3, 8, 9, 50].map(pauseAfter)).toEqual([1000, 2000, 4000, 128_000, 240_000, 240_000]);
  const grown = (asked) =>
    nextAttempt({ maxMemoryBytes: 5 * GiB }, [ended("out-of-memory", { askedMemoryBytes: asked * GiB })]);
  expect([1, 2, 4, 5].map((asked) => grown(asked)?.memoryBytes)).toEqual([
    2 * GiB,
    4 * GiB,
    5 * GiB,
    undefined,
  ]);
});

test("whatever the ends, no more attempts are made than the budgets allow", () => {
  const budget = fc.nat(4);
  const ends = fc.infiniteStream(fc.constantFrom("failed", "timeout", "preempted", "lost", "out-of-memory"));
  fc.assert(
    fc.property(budget, budget, budget, ends, (retries, resume, doublings, states) => {
      const finishing = { retries, resume, maxMemoryBytes: GiB * 2 ** doublings };
      const attempts = [];
      for (let next = { memoryBytes: GiB }; next; next = nextAttempt(finishing, attempts)) {
        const askedMemoryBytes = next.memoryBytes ?? attempts.at(-1).askedMemoryBytes;
        attempts.push(ended(states.next().value, { askedMemoryBytes }));
      }
      const continued = (...wanted) =>
        attempts.slice(0, -1).filter(({ state }) => wanted.includes(state)).length;
      expect(continued("out-of-memory")).toBeLessThanOrEqual(doublings);
      expect(continued("timeout", ...(resume ? ["preempted", "lost"] : []))).toBeLessThanOrEqual(resume);
      expect(continued("failed", ...(resume ? [] : ["preempted", "lost"]))).toBeLessThanOrEqual(retries);
    }),
  );
});

test("with --resume alone, the warning is a tenth of the limit ahead, within bounds", () => {
  const leads = [4, 60, 600, 14_400].map((limit) => leadOf({ finishing: { resume: 1 } }, {}, limit));
  expect(leads).toEqual([2, 10, 60, 300]);
  expect(leadOf({ finishing: { retries: 1 } }, {}, 600)).toBeUndefined();
  expect(leadOf({}, { signal: "USR1@10m" }, 600)).toBeUndefined();
});

test("a scheduler is asked for the warning only if it sends it to the script alone, and it is no order to end", () => {
  const asks = (scheduler, signal) => schedulerWarns({ scheduler, timesWarning: true }, { signal });
  expect(["slurm", "gridengine", "lsf", "flux", "pbs"].filter((each) => asks(each, "USR1"))).toEqual([
    "slurm",
  ]);
  expect(asks("slurm", "TERM")).toBe(false);
});

test("an exit of 0 after the warning is a time-out only with --resume, and never if it was told to end", () => {
  const resumed = { finishing: { resume: 1 } };
  expect(afterWarning({ exitCode: 0 }, resumed).state).toBe("timeout");
  expect(afterWarning({ exitCode: 0 }, {}).state).toBeUndefined();
  expect(afterWarning({ exitCode: 0, stopped: true }, resumed).state).toBeUndefined();
  expect(afterWarning({ exitCode: 138 }, {}, "USR1").state).toBe("timeout");
});

test.each([
  ["says so", { state: "cancelled" }],
  ["says only that it was killed", { state: "cancelled", vague: true }],
])("a job that is cancelled after its warning is cancelled, where the scheduler %s", (_, report) => {
  const evidence = {
    shape: fullShapeOf({ time: "1h" }),
    trace: { item: 0, startedAt: 1, at: 3_000_000, warned: true },
    report,
    timesWarning: true,
    listedAt: 1,
    messages: () => ({ text: "" }),
  };
  expect(decideState(evidence).state).toBe("cancelled");
});

test("a job that was told to stop has not completed, even if its scheduler gives a status of 0", () => {
  const evidence = {
    shape: fullShapeOf({}),
    trace: { item: 0, startedAt: 1, at: 5, endedAt: 5, exitCode: 143, stopped: true },
    report: { state: "completed", exitCode: 0 },
    listedAt: 6,
    messages: () => ({ text: "" }),
  };
  expect(decideState(evidence).state).toBe("cancelled");
});
