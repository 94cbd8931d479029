import { existsSync, writeSync } from "node:fs";
import { hasEnded } from "../../schedulers/kit/control.js";
import { tolerate } from "../../system/files.js";
import type { Env } from "../../units/env.js";
import { mayRunAgain } from "../attempts/policy.js";
import { claimDispatch } from "../backends/local/succession.js";
import { type Item, openAt } from "../record/submission.js";

/** The way in for what `ALLOT_ROLE` names. Queued scripts of earlier releases call it too: see `batchScript`. */
export async function runRole(role: string, words: string[], env: Env): Promise<number> {
  if (role === "supervise") {
    const [spool = "", part, ...afterAllot] = words;
    return (await import("./batch/item.js")).runBatchItem(spool, Number(part), afterAllot, env);
  }
  if (role === "worker") {
    const [spool = "", part] = words;
    return (await import("./workers/worker.js")).runWorker(spool, Number(part), env);
  }
  if (role === "meter") {
    const [mark = "", devices = "[]"] = words;
    await (await import("./node-sampler.js")).sampleNode(mark, JSON.parse(devices), env);
    return 0;
  }
  if (role === "warn") {
    const [stopFile = "", name = ""] = words;
    await (await import("./warning/other-nodes.js")).warnThisNode(stopFile, name);
    return 0;
  }
  if (role === "follow-up") {
    await (await import("./follow-up.js")).runFollowUp(words[0] ?? "", env);
    return 0;
  }
  // With no words it only shows that this allot can supervise a pod.
  if (role === "pod")
    return words.length > 0 ? (await import("./pod/supervise.js")).supervisePod(words, env) : 0;
  const [directory = "", restarts = "0"] = words;
  const submission = openAt(directory, env);
  const ready = (): void => tolerate(() => writeSync(1, "ready\n"));
  if (role === "dispatch") {
    const { Dispatcher } = await import("./local/dispatcher.js");
    if (claimDispatch(submission, Number(restarts)))
      await new Dispatcher(submission, env, ready, Number(restarts)).run();
  } else if (role === "keep")
    await (await import("./pod/keeper.js")).keepPods(submission, Number(restarts), ready);
  else {
    ready();
    // Each round releases what may run, and sends the attempts that are due.
    const { refresh, watch } = await import("../follow/poll.js");
    const isLeftAlone = ({ outcome: { state } }: Item): boolean =>
      mayRunAgain(submission.record) ? hasEnded(state) : state !== "pending";
    await watch(submission, undefined, () => !existsSync(directory) || submission.items.every(isLeftAlone));
    submission.journal.readNotes();
    if (submission.journal.awaitedBy.size > 0) await refresh([submission]);
  }
  return 0;
}
