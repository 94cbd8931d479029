import { AllotError } from "../../errors.js";
import { onAbort, sleep, startTimer } from "../../system/timers.js";
import { formatTime } from "../../units/time.js";
import type { Supervision } from "../types.js";
import { addressOfPod } from "./pod-names.js";

/** Supervision that also aborts if any host has not started in time. */
export function awaitStart(
  supervision: Supervision,
  missing: () => string[],
): { supervision: Supervision; cancel(): void } {
  const controller = new AbortController();
  const stopListening = onAbort(supervision.signal, () => controller.abort(supervision.signal?.reason));
  const cancelTimer = startTimer(supervision.startTimeoutSeconds * 1000, () => {
    const hosts = missing();
    if (hosts.length > 0) controller.abort(neverStarted(hosts, supervision));
  });
  return {
    supervision: { ...supervision, signal: controller.signal },
    cancel() {
      cancelTimer();
      stopListening();
    },
  };
}

function neverStarted(hosts: readonly string[], { startTimeoutSeconds }: Supervision): AllotError {
  const names =
    hosts.length > 20 ? `${hosts.slice(0, 20).join(", ")} and ${hosts.length - 20} more` : hosts.join(", ");
  return new AllotError(
    "scheduler",
    `nothing started on ${names} within ${formatTime(startTimeoutSeconds)}`,
    {
      hint: "check that those nodes are up and can read allot; --start-timeout waits longer",
    },
  );
}

/** A pod's name resolves once it is running, so its peers wait here, and not silently inside a framework. */
export async function awaitPeers(hosts: readonly string[], supervision: Supervision): Promise<void> {
  const missing = new Set(hosts);
  const timeout = awaitStart(supervision, () => [...missing]);
  try {
    for (let pause = 50; ; pause = Math.min(1000, pause * 2)) {
      await Promise.all(
        [...missing].map((host) => addressOfPod(host).then((found) => found && missing.delete(host))),
      );
      if (missing.size === 0) return;
      await sleep(pause);
      timeout.supervision.signal?.throwIfAborted();
    }
  } finally {
    timeout.cancel();
  }
}
