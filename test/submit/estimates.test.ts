// Slurm's estimate is tested on the real scheduler.
import { expect, test } from "vitest";
import { parseFluxJobs } from "../../src/schedulers/flux/control.js";
import { parsePbsJobs } from "../../src/schedulers/pbs/control.js";

test("PBS's estimate of a start is in local time, and most jobs have none", () => {
  const waiting = (id) => `Job Id: ${id}.head\n    job_state = Q\n`;
  const reports = parsePbsJobs(
    `${waiting(1)}    estimated.start_time = Mon Jun  1 23:38:32 2026\n\n${waiting(2)}`,
  );
  expect(reports.map((report) => report.expectedStartAt)).toEqual([
    new Date(2026, 5, 1, 23, 38, 32).getTime(),
    undefined,
  ]);
});

test("Flux's is in seconds", () => {
  const jobs = [1_780_000_000.5, 0].map((t_estimate) => ({
    jobid: "f1",
    status: "SCHED",
    annotations: { sched: { t_estimate } },
  }));
  expect(parseFluxJobs(JSON.stringify({ jobs })).map((report) => report.expectedStartAt)).toEqual([
    1_780_000_000_500,
    undefined,
  ]);
});
