import { writeSync } from "node:fs";
import { basename, dirname } from "node:path";
import { tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { SubmissionState } from "../record/submission.js";

/** The way in for what `ALLOT_ROLE` names. */
export async function runRole(role: string, words: string[], env: Env): Promise<number> {
  if (role === "supervise") {
    const [spool = "", part, ...afterAllot] = words;
    return (await import("./batch-item.js")).runBatchItem(spool, Number(part), afterAllot, env);
  }
  if (role === "meter") {
    const [mark = "", devices = "[]"] = words;
    await (await import("./node-sampler.js")).sampleNode(mark, JSON.parse(devices), env);
    return 0;
  }
  const [directory = "", restarts = "0"] = words;
  const submission = new SubmissionState(dirname(dirname(directory)), basename(directory), env);
  const ready = (): void => tolerate(() => writeSync(1, "ready\n"));
  if (role === "dispatch") {
    const { Dispatcher } = await import("./dispatcher.js");
    await new Dispatcher(submission, env, ready, Number(restarts)).run();
  } else {
    ready();
    // Each round releases what may run.
    const { watch } = await import("../follow/poll.js");
    await watch(submission, undefined, () =>
      submission.items.every(({ outcome }) => outcome.state !== "pending"),
    );
  }
  return 0;
}
