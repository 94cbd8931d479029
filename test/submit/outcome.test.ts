import { expect, test } from "vitest";
import { fullShapeOf } from "../../src/request/shape.js";
import { decideState } from "../../src/submit/record/outcome.js";

const START = 1_000_000;
const begun = (seconds, more = {}) => ({ item: 0, startedAt: START, at: START + seconds * 1000, ...more });
const ended = (seconds, exitCode, more = {}) =>
  begun(seconds, { endedAt: START + seconds * 1000, exitCode, ...more });
const says = (state, more = {}) => ({ report: { id: "1", state, ...more } });
const silent = { listedAt: undefined };
const cancel = { at: 0, cancelled: {} };

test.each([
  ["a success needs no scheduler", { trace: ended(5, 0), ...silent }, "completed", "sure"],
  ["a silent scheduler ends nothing", { trace: begun(5), ...silent }, "running", "open"],
  ["nor what has not started", silent, "pending", "open"],
  ["a stopped job may be requeued", { trace: ended(5, 143, { stopped: true }), ...silent }, "running", "due"],
  ["and is then pending", { trace: ended(5, 143, { stopped: true }), ...says("pending") }, "pending", "open"],
  [
    "as is one that requeued itself when warned",
    { trace: ended(5, 0, { warned: true }), ...says("pending") },
    "pending",
    "open",
  ],
  ["or from a script", { trace: ended(5, 0), mayRequeue: true, ...says("pending") }, "pending", "open"],
  [
    "a stopped job has not completed, whatever its scheduler says",
    { trace: ended(5, 143, { stopped: true }), ...says("completed") },
    "cancelled",
    "sure",
  ],
  ["a warned job may still complete", { trace: ended(5, 0, { warned: true }) }, "completed", "sure"],
  [
    "an end from outside at the limit",
    { trace: ended(601, 143, { stopped: true }), ...says("cancelled", { vague: true }) },
    "timeout",
    "sure",
  ],
  [
    "a start outruns the listing",
    { trace: begun(5), listedAt: START, ...says("pending") },
    "running",
    "open",
  ],
  ["a failure waits for the scheduler's word", { trace: ended(5, 1), ...says("running") }, "running", "due"],
  ["which may be memory", { trace: ended(5, 1), ...says("out-of-memory") }, "out-of-memory", "sure"],
  [
    "saving and exiting 0 is still a time-out",
    { trace: ended(600, 0, { stopped: true }), ...says("timeout") },
    "timeout",
    "sure",
  ],
  [
    "a limit long before the time is memory",
    { trace: begun(5), ...says("timeout", { orMemory: 0, seconds: 6 }) },
    "out-of-memory",
    "sure",
  ],
  [
    "a limit at the time is the time",
    { trace: begun(599), ...says("timeout", { orMemory: 0, seconds: 601 }) },
    "timeout",
    "sure",
  ],
  [
    "a cancellation that came too late",
    { trace: ended(5, 2), cancel, ...says("cancelled") },
    "failed",
    "sure",
  ],
  ["forgotten, after its own failure", { trace: ended(5, 2) }, "failed", "sure"],
  ["forgotten, killed at its limit", { trace: begun(599) }, "timeout", "sure"],
  ["forgotten, stopped at its limit", { trace: ended(601, 143, { stopped: true }) }, "timeout", "sure"],
  ["forgotten, stopped early", { trace: ended(5, 143, { stopped: true }) }, "cancelled", "sure"],
  [
    "forgotten, with the scheduler's message",
    { trace: ended(5, 143, { stopped: true }), end: "preempted" },
    "preempted",
    "sure",
  ],
  ["forgotten, cancelled in the queue", { cancel }, "cancelled", "sure"],
  ["forgotten, behind a failure", { failedBefore: "slurm:1" }, "cancelled", "sure"],
  ["forgotten, with no allot on the node", { text: "node: not found\n" }, "failed", "sure"],
  ["forgotten, with no word", { trace: begun(5) }, "lost", "due"],
])("%s", (_, { text = "", end, ...evidence }, state, certainty) => {
  const shape = fullShapeOf({ time: "10m", memory: "1G" });
  const verdict = decideState({
    shape,
    listedAt: START + 1e7,
    messages: () => ({ text, end }),
    ...evidence,
  });
  expect(verdict).toMatchObject({ state, certainty });
});
