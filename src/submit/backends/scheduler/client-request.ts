import { join } from "node:path";
import { extrasFor } from "../../../request/extras.js";
import { Resources, withoutExtras } from "../../../request/resources.js";
import type { ClientRequest, Control, Site } from "../../../schedulers/kit/control.js";
import type { Work } from "../../../schedulers/kit/render.js";
import { renderFor } from "../../../schedulers/render.js";
import type { Env } from "../../../units/env.js";
import type { Scheduler } from "../../../units/scheduler.js";
import { itemsOf, type JobRecord, type Part, partTag, requestOfPart } from "../../record/format.js";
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
  const whole = new Resources(requestOfPart(record, number));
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
  return {
    rendering: renderFor(request, record.scheduler, profile, work),
    tag,
    script: script?.path ?? "",
    log: join(spoolOf(prepared), "logs", tag),
    cwd: record.cwd,
    array:
      part.array && record.kind === "sweep"
        ? { size: itemsOf(part).length, maxRunning: part.maxRunning ?? undefined }
        : undefined,
    ownArray: record.kind === "array",
    carried,
    // Only what has not ended: the scheduler may have forgotten the rest.
    afterSuccess: waits
      ? prepared.after.flatMap(({ submission, item }) => viewOf(submission, control).openTargets(item))
      : [],
    afterEnd: waits ? behind : [],
    held: isHeld(control, record, number),
  };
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
