// A small job that waits for a sending to end, and then does what `allot status` would: so nobody need be watching.
// The scheduler's own requeueing would not do: many sites bar it, and a job that was killed cannot ask for it.

import { fullShapeOf } from "../../../request/shape.js";
import type { Finisher } from "../../../schedulers/kit/finish.js";
import { formatMemory, MiB } from "../../../units/memory.js";
import { formatTime } from "../../../units/time.js";
import { itemCount, type JobRecord, type Part } from "../../record/format.js";
import { followUpTag } from "../../record/store.js";
import type { SubmissionState } from "../../record/submission.js";
import type { PreparedSubmission } from "../backend.js";
import { placeholderId } from "../scheduler/client-request.js";
import { viewOf } from "../scheduler/view.js";
import { onlyPart } from "../split.js";
import { forLaterSending, preparedFrom, withOptions } from "./prepared.js";
import { type Sender, wasRefused } from "./sender.js";
import type { Sendings } from "./sendings.js";

/** Enough for the longest pause before a retry. It asks for more only where the job shows that the site allows it. */
const SECONDS = { least: 5 * 60, most: 15 * 60 };
/** What Node needs, also under a limit on address space, unless the job itself has less. */
const MEMORY_BYTES = 1024 * MiB;

/** Measured on a sweep of 100,000 items. */
const BYTES_FOR_EACH_ITEM = 4096;
/** So little fits beside any work. */
export const SMALL_BYTES = 16 * MiB;

/** What it takes to follow a submission, beyond Node's own memory. */
export function followingBytes(record: JobRecord): number {
  return itemCount(record) * BYTES_FOR_EACH_ITEM;
}

/** A site that refuses the small request is sent one of the job's own size. */
export async function sendFollowUp(
  sendings: Sendings,
  { inner, control, finisher, mode, signal }: Sender,
): Promise<void> {
  const { whole, newest } = sendings;
  const send = (size: "small" | "whole"): Promise<SubmissionState> => {
    const changes = followUpRecord(whole, whole.ownId, newest.number, finisher, size);
    const follows = [...new Set([newest.submission, ...mode.open(sendings)])].flatMap((sending) =>
      viewOf(sending, control).openTargets(null),
    );
    return inner.send({ ...preparedFrom(whole, changes, signal), inherited: {}, follows });
  };
  await send("small").catch((error) => {
    if (wasRefused(error)) return send("whole");
    throw error;
  });
}

/** The first one, as `--dry-run` shows it. `parts` are those of the first sending. */
export function plannedFollowUp(
  prepared: PreparedSubmission,
  parts: readonly Part[],
  finisher: Finisher,
): PreparedSubmission {
  const changes = followUpRecord(prepared, placeholderId(0), 1, finisher, "small");
  const spec = { ...prepared.spec, script: null, sweep: null };
  const follows = parts.map(({ array }, part) => ({ id: placeholderId(part), array }));
  return { ...prepared, spec, follows, record: { ...prepared.record, after: [], ...changes }, after: [] };
}

function followUpRecord(
  { record, state }: Pick<PreparedSubmission, "record" | "state">,
  id: string,
  sending: number,
  finisher: Finisher,
  size: "small" | "whole",
): Partial<JobRecord> & Pick<JobRecord, "tag"> {
  const { tag, scheduler } = record;
  const [request = {}] = record.requests;
  const { timeSeconds, memoryBytesPerNode } = fullShapeOf(request);
  const { partition, account, qos, extraArgs } = request;
  const forItems = Math.floor(followingBytes(record) / MiB) * MiB;
  const memory = memoryBytesPerNode
    ? formatMemory(Math.min(MEMORY_BYTES, memoryBytesPerNode) + (forItems > SMALL_BYTES ? forItems : 0))
    : undefined;
  const asked =
    size === "small"
      ? withOptions({ partition, account, qos, extraArgs, memory }, scheduler, (key) =>
          finisher.placeOptions.test(key),
        )
      : forLaterSending({ ...request, signal: undefined }, record, finisher);
  const time = formatTime(Math.min(SECONDS.most, Math.max(SECONDS.least, timeSeconds ?? 0)));
  return {
    tag: followUpTag(tag, sending),
    followsUp: true,
    kind: "job",
    command: ["allot-follow-up"],
    script: null,
    // The job's own directory may be gone by then.
    cwd: state,
    cleanEnv: false,
    finishing: undefined,
    steering: undefined,
    timesWarning: undefined,
    requests: [{ ...asked, name: `allot-follow-up-${id}`, time }],
    parts: [onlyPart(undefined)],
  };
}
