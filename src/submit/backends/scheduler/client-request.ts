import { join } from "node:path";
import { extrasFor } from "../../../request/extras.js";
import { Resources, withoutExtras } from "../../../request/resources.js";
import type { ClientRequest, Control, Site, Target } from "../../../schedulers/kit/control.js";
import type { Rendering, Work } from "../../../schedulers/kit/render.js";
import { renderFor } from "../../../schedulers/render.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import type { Env } from "../../../units/env.js";
import type { Scheduler } from "../../../units/scheduler.js";
import { schedulerWarns } from "../../attempts/warning.js";
import {
  isOwnArray,
  itemsOf,
  type JobRecord,
  type Part,
  partTag,
  requestOfPart,
} from "../../record/format.js";
import type { StoredScript } from "../../record/item-command.js";
import { callerVariables } from "../../record/variables.js";
import type { PreparedSubmission, SurveyInput } from "../backend.js";
import { type SpoolFile, spoolOf } from "../write-record.js";
import { isHeld, viewOf } from "./view.js";

/** How a job's work reaches the scheduler: by files that both can see, or inside the request. */
export interface Delivery {
  /** The job's own files, beside the record. */
  files(prepared: PreparedSubmission): SpoolFile[];
  /** What one part runs. */
  workOf(
    prepared: PreparedSubmission,
    part: number,
  ): { work: Work; script?: StoredScript; carried?: ClientRequest["carried"] };
  /** The client's variables. `caller` are the caller's own. */
  clientEnv(prepared: PreparedSubmission, caller: Env): Env;
  /** Once the first part has an id. */
  onFirstId?(prepared: PreparedSubmission, id: string): void;
  /** The size in bytes of a sweep's longest command, where commands are carried. */
  longestCommand?(input: SurveyInput): number;
}

/** What is sent for one part. `idOf` gives the id of an earlier one. */
export function clientRequestOf(
  control: Control,
  delivery: Delivery,
  prepared: PreparedSubmission,
  number: number,
  idOf: (part: number) => string,
): ClientRequest {
  const { record, profile } = prepared;
  const part = record.parts[number] as Part;
  const tag = partTag(record, number);
  const whole = schedulersRequest(record, new Resources(requestOfPart(record, number)));
  const asked = withoutExtras(
    whole,
    record.scheduler,
    control.ownOptions(extrasFor(whole.extraArgs, record.scheduler)).drop,
  );
  const request = control.name ? asked.update({ name: control.name(asked.name, tag) }) : asked;
  const { work, script, carried } = delivery.workOf(prepared, number);
  const waits = control.waitsFor !== "nothing";
  const behind =
    part.behind === null ? [] : [{ id: idOf(part.behind), array: record.parts[part.behind]?.array ?? false }];
  const held = isHeld(control, record, number);
  // Only what has not ended: the scheduler may have forgotten the rest.
  const awaited = (any: boolean): Target[] =>
    prepared.after
      .filter((earlier) => waits && !earlier.runsAgain && Boolean(earlier.any) === any)
      .flatMap(({ submission, item }) => viewOf(submission, control).openTargets(item));
  return {
    rendering: forAttempts(
      renderFor(request, record.scheduler, profile, work, prepared.spec.template),
      record,
      held,
    ),
    tag,
    script: script?.path ?? "",
    log: join(spoolOf(prepared), "logs", tag),
    cwd: record.cwd,
    array:
      part.array && !isOwnArray(record)
        ? { size: itemsOf(part).length, maxRunning: part.maxRunning ?? undefined }
        : undefined,
    ownArray: isOwnArray(record),
    carried,
    afterSuccess: awaited(false),
    afterEnd: [...awaited(true), ...(waits ? [...behind, ...(prepared.follows ?? [])] : [])],
    held,
  };
}

/** Less a warning that allot gives itself. */
export function schedulersRequest(
  record: Pick<JobRecord, "scheduler" | "timesWarning">,
  request: Resources,
): Resources {
  if (!record.timesWarning || record.scheduler === "local") return request;
  const signal = schedulerWarns(record, request) ? request.signal : undefined;
  return withoutExtras(new Resources({ ...request.toJSON(), signal }), record.scheduler, ["signal"]);
}

function forAttempts(
  rendering: Rendering,
  { scheduler, resends, followsUp }: JobRecord,
  held: boolean,
): Rendering {
  const { hold, avoiding, atServer } = FINISHERS[scheduler] ?? {};
  if (held && hold) return hold.add(rendering);
  if (followsUp && atServer) return atServer(rendering);
  return resends?.avoid.length && avoiding ? avoiding(rendering, resends.avoid) : rendering;
}

/** The site as the submitter's own shell reaches it. */
export function callerSite(
  control: Control,
  scheduler: Scheduler,
  { env, signal }: Pick<PreparedSubmission, "env" | "signal">,
  { variables, settings }: Pick<JobRecord["site"], "variables" | "settings">,
): Site {
  const reaching = { ...callerVariables(env, scheduler), ...variables };
  return { env: reaching, settings, unreachable: control.unreachable, signal };
}

/** What `--dry-run` shows for an id that only the scheduler can give. */
export function placeholderId(part: number): string {
  return `ID-OF-PART-${part + 1}`;
}
