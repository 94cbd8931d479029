// The warning of an item whose time limit is allot's own to keep: on the local queue, and in a worker.

import type { RequestFields } from "../../../request/fields.js";
import { identify, processLives } from "../../../system/process-id.js";
import { startTimer } from "../../../system/timers.js";
import { afterWarning, leadOf, warningName } from "../../attempts/warning.js";
import type { Trace } from "../../record/journal/types.js";
import type { ItemWatch, RunningItem } from "../run-item.js";
import { AttemptWarning, stopFileOf } from "./warning.js";

/** `onTrace` is given the item's trace as it is warned. */
export function withTimedWarning(
  running: RunningItem,
  watch: ItemWatch,
  request: RequestFields,
  onTrace: (trace: Trace) => void,
): RunningItem {
  const { record, seconds } = watch;
  const lead = seconds ? leadOf(record, request, seconds) : undefined;
  if (!seconds || lead === undefined) return running;
  const { pid, started } = running;
  const name = warningName(request);
  const warning = new AttemptWarning(stopFileOf(watch));
  warning.prepare();
  let { warned } = started;
  const cancelTimer = startTimer((started.startedAt ?? 0) + (seconds - lead) * 1000 - Date.now(), () => {
    if (!processLives({ ...identify(), pid, start: started.start ?? "" })) return;
    if (!warned) onTrace({ ...started, warned: true, at: Date.now() });
    warned = true;
    // Again after a dispatcher that may have died before it could. No process gets it twice.
    warning.give(name, pid);
  });
  const done = running.done.then((end) => {
    cancelTimer();
    warning.remove();
    return warned ? afterWarning(end, record, name) : end;
  });
  return { ...running, done };
}
