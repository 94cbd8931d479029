// Kueue owns the `suspend` of a Job that names one of its queues, and sets it to false when it admits the Job. So a
// held Job names a queue that does not exist, and gets its own at its release: Kueue allows that while it is suspended.

import type { Data } from "../../request/data.js";

export const QUEUE_LABEL = "kueue.x-k8s.io/queue-name";
/** Tells a Job that allot suspended from one that its user did. */
export const HELD_LABEL = "allot-held";

/** Also for a Job that asked for no queue, since Kueue gives that the namespace's `default` where there is one. */
const NO_SUCH_QUEUE = "allot-held";
const OWN_QUEUE = "allot-queue";

export interface JobMetadata {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export function heldMetadata({ labels = {}, annotations }: JobMetadata): JobMetadata {
  const queue = labels[QUEUE_LABEL];
  return {
    labels: { ...labels, [HELD_LABEL]: "true", [QUEUE_LABEL]: NO_SUCH_QUEUE },
    annotations: queue ? { ...annotations, [OWN_QUEUE]: queue } : annotations,
  };
}

/** How Kueue refuses to let a Job go with no queue, in a namespace that has a `default`. */
export const NEEDS_QUEUE = /queue-name must not be empty/;

/** The patches that release a Job, in turn. Kueue lets no patch change both the queue and `suspend`. */
export function releasePatches({ annotations }: JobMetadata, queue = annotations?.[OWN_QUEUE]): Data[] {
  if (queue) return [{ metadata: { labels: { [HELD_LABEL]: null, [QUEUE_LABEL]: queue } } }];
  return [
    { metadata: { labels: { [QUEUE_LABEL]: null } } },
    { metadata: { labels: { [HELD_LABEL]: null } }, spec: { suspend: false } },
  ];
}
