import { onAbort } from "../../system/timers.js";
import { backendOf } from "../backends/table.js";
import { isDone, itemsIn, type Selection } from "../record/submission.js";
import { refresh, untilEnded } from "./poll.js";

interface LogOptions {
  /** Go on until the job has ended. */
  follow?: boolean;
  signal?: AbortSignal;
}

/** A job's output; for a sweep each item's in turn, under a heading. */
export async function* logsOf(
  selection: Selection,
  { follow, signal }: LogOptions,
  onLook?: () => void,
): AsyncGenerator<Uint8Array> {
  const { submission } = selection;
  const over = new AbortController();
  signal?.throwIfAborted();
  const stopListening = onAbort(signal, () => over.abort(signal?.reason));
  let wake = (): void => {};
  let failure: { error: unknown } | undefined;
  const nextLook = async (): Promise<void> => {
    if (!failure) {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
    if (failure) throw failure.error;
  };
  try {
    if (!follow) await refresh([submission], signal);
    else {
      const looked = (): void => {
        onLook?.();
        wake();
      };
      untilEnded(selection, over.signal, looked).catch((error) => {
        failure = { error };
        wake();
      });
    }
    for (const item of itemsIn(selection)) {
      let heading = submission.record.kind !== "job" && selection.item === null;
      for (let offset = 0; ; await nextLook()) {
        // Whether it has ended is noted first: all that it wrote before that is then there to read.
        const last = !follow || isDone(submission, item);
        for await (const chunk of backendOf(submission).output(submission, item, {
          from: offset,
          follow: !last,
          signal: over.signal,
        })) {
          if (heading) yield Buffer.from(`==> ${submission.idOf(item.number)} <==\n`);
          heading = false;
          offset += chunk.length;
          yield chunk;
        }
        if (last) break;
        if (isDone(submission, item)) queueMicrotask(() => wake());
      }
    }
  } finally {
    stopListening();
    over.abort();
  }
}

export function saveOutputOf(selection: Selection, signal?: AbortSignal): Promise<void> {
  return backendOf(selection.submission).saveOutput(selection, signal);
}
