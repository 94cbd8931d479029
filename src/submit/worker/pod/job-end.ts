// From the ends of a job's pods to the one that each of them writes down. Pure.

import type { PodEnd } from "../../../schedulers/kit/pods.js";
import { maxOf, sum } from "../../../units/numbers.js";

/** What the cluster keeps of a container's last words, in a pod with up to six containers. */
const MESSAGE_BYTES = 2000;

/** A failure beside one of these is most likely its effect. */
const CAUSES: readonly PodEnd["state"][] = ["preempted", "out-of-memory", "lost", "timeout"];

/** `first` is the rank of the first pod that had trouble. */
export function jobEndOf(ends: readonly PodEnd[], first: number | undefined): PodEnd {
  const [only, second] = ends;
  if (only && !second) return only;
  const troubled = first === undefined ? [] : (ends[first] ?? []);
  const inOrder = [troubled, ends].flat();
  const causes = [...CAUSES, "failed"].map((state) => inOrder.find((end) => end.state === state));
  const cause = causes.find(Boolean) ?? (only as PodEnd);
  const ofAll = <Value>(
    of: (end: PodEnd) => Value | undefined,
    join: (values: Value[]) => Value,
  ): Value | undefined => {
    const known = ends.map(of).filter((value) => value !== undefined);
    return known.length === ends.length ? join(known) : undefined;
  };
  const times = (key: "startedAt" | "endedAt"): number[] => ends.flatMap((end) => end[key] ?? []);
  return {
    ...cause,
    startedAt: Math.min(...times("startedAt")),
    endedAt: maxOf(times("endedAt")),
    warned: ends.some(({ warned }) => warned) || undefined,
    cpuSeconds: ofAll((end) => end.cpuSeconds, sum),
    memoryBytes: ofAll((end) => end.memoryBytes, maxOf),
    busyThreads: ofAll((end) => end.busyThreads, maxOf),
    gpus: ofAll(
      (end) => end.gpus,
      (lists) => lists.flat(),
    ),
    lowerBound: ends.some(({ lowerBound }) => lowerBound),
  };
}

/** With as much as fits, since JSON that is cut short says nothing. The last lines are in the log too. */
export function endMessage(end: PodEnd): string {
  const shorter = { ...end, lastLines: undefined, reason: end.reason?.slice(0, 300) };
  const unnamed = { ...shorter, gpus: end.gpus?.map((card) => ({ ...card, uuid: null })) };
  const texts = [end, shorter, unnamed].map((each) => JSON.stringify(each));
  return (
    texts.find((text) => Buffer.byteLength(text) <= MESSAGE_BYTES) ??
    JSON.stringify({ ...shorter, gpus: undefined })
  );
}
