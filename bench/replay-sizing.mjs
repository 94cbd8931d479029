// Replays a sizing rule over the memory that real tasks asked for and used. A task is sized at its start, from
// the tasks of its step that had ended by then. An attempt with too little wastes all of it for the task's whole
// time, and the one that succeeds wastes what is above the peak. Retries do not move the timeline.
import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";

const MIB = 2 ** 20;
/** Peaks are sampled, so a task is taken to need a little more than was seen. */
const UNSEEN_SHARE = 1.05;

/** The tasks of a CSV file, in one list for each step of a workflow. */
export function readSteps(file) {
  const steps = new Map();
  for (const row of parse(readFileSync(file), { columns: true })) {
    const [submitted, end, seconds] = [row.submit_s, row.end_s, row.run_s].map(Number);
    const step = `${row.workflow}/${row.kind}`;
    if (!steps.has(step)) steps.set(step, []);
    steps.get(step).push({
      start: Math.max(submitted, end - seconds - 1),
      end,
      seconds,
      asked: row.req_mem_mib * MIB,
      peak: row.peak_mem_mib * MIB,
    });
  }
  return steps;
}

/** The bytes that a task wastes over all its attempts, and whether it took more than one. */
function runTask({ asked, peak }, samples, rule) {
  const needed = Math.min(peak * UNSEEN_SHARE, asked);
  let given = rule.learnedMemory(samples, asked)?.bytes ?? asked;
  const retried = given < needed;
  let wasted = 0;
  while (given < needed) {
    wasted += given;
    given = rule.memoryAfterShortage(given, samples, asked);
  }
  return { wasted: wasted + Math.max(0, given - peak), retried };
}

export function replay(steps, rule) {
  const total = { tasks: 0, retried: 0, gbHours: 0 };
  for (const tasks of steps) {
    const byEnd = tasks.toSorted((a, b) => a.end - b.end);
    for (const task of tasks) {
      const ended = byEnd.filter((other) => other !== task && other.end <= task.start);
      const samples = ended.map(({ peak }) => ({ bytes: peak, lowerBound: false }));
      const { wasted, retried } = runTask(task, samples, rule);
      total.tasks += 1;
      total.retried += Number(retried);
      total.gbHours += (wasted / 1e9) * (task.seconds / 3600);
    }
  }
  return total;
}
