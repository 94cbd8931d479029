import { writeSync } from "node:fs";
import { basename, dirname } from "node:path";
import { tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { SubmissionState } from "../record/submission.js";

/** The way in for what `ALLOT_ROLE` names. It is given the record's directory; for a batch job its spool, its part and what follows `allot`; for a meter its mark and its GPUs. */
export async function runRole(role: string, words: string[], env: Env): Promise<number> {
  const [directory = "", part, ...run] = words;
  if (role === "supervise")
    return (await import("./batch-item.js")).runBatchItem(directory, Number(part), run, env);
  if (role === "meter") {
    const { sampleNode } = await import("./node-sampler.js");
    const [mark = "", devices = "[]"] = words;
    await sampleNode(mark, JSON.parse(devices), env);
    return 0;
  }
  const submission = new SubmissionState(dirname(dirname(directory)), basename(directory), env);
  const ready = (): void => tolerate(() => writeSync(1, "ready\n"));
  if (role === "dispatch") {
    const { Dispatcher } = await import("./dispatcher.js");
    await new Dispatcher(submission, env, ready).run();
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
