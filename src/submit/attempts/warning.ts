// When an attempt is warned of its time limit, and by whom. Pure.

import type { RequestFields } from "../../request/fields.js";
import { parseSignal } from "../../request/signal.js";
import { FINISHERS } from "../../schedulers/tables/finish.js";
import { signalNumber } from "../../system/signals.js";
import type { JobRecord } from "../record/format.js";
import type { Trace } from "../record/journal/types.js";

/** With `--resume` alone the warning comes a tenth of the limit ahead, within these bounds and at most half way. */
const LEAD_SECONDS = { least: 10, most: 300 };

/** Without SIG. */
export function warningName({ signal }: RequestFields): string | undefined {
  return signal ? parseSignal(signal).name : undefined;
}

export function isWarned(record: Pick<JobRecord, "finishing">, request: RequestFields): boolean {
  return request.signal !== undefined || record.finishing?.resume !== undefined;
}

/** How many seconds before a limit of `limitSeconds` it comes; `undefined` if it never does. */
export function leadOf(
  record: Pick<JobRecord, "finishing">,
  request: RequestFields,
  limitSeconds: number,
): number | undefined {
  if (!isWarned(record, request)) return undefined;
  const usual = Math.min(
    LEAD_SECONDS.most,
    Math.max(LEAD_SECONDS.least, limitSeconds / 10),
    limitSeconds / 2,
  );
  const lead = request.signal ? parseSignal(request.signal).seconds : usual;
  return lead < limitSeconds ? lead : undefined;
}

/** One that ends jobs is never asked for as a warning, or a cancel could be taken for it. */
export function schedulerWarns(
  { timesWarning, scheduler }: Pick<JobRecord, "timesWarning" | "scheduler">,
  request: RequestFields,
): boolean {
  if (!timesWarning) return true;
  return (
    FINISHERS[scheduler]?.warns?.whom === "script" && !/^(TERM|INT|HUP)$/.test(warningName(request) ?? "")
  );
}

/** A command that dies of its warning has run out of time. So has one that exits 0, if it is to be resumed. */
export function afterWarning(
  end: Trace,
  record: Pick<JobRecord, "finishing">,
  name: string | undefined,
): Trace {
  const warned = { ...end, warned: true };
  if (end.state || end.stopped) return warned;
  if (end.exitCode === 0 && record.finishing?.resume !== undefined)
    return { ...warned, state: "timeout", reason: "it stopped at the warning" };
  if (name === undefined || end.exitCode !== 128 + signalNumber(`SIG${name}` as NodeJS.Signals))
    return warned;
  return { ...warned, state: "timeout", reason: `it died of the warning, SIG${name}` };
}
