import { dirname, resolve } from "node:path";
import { unsupported } from "../../../errors.js";
import { extrasFor } from "../../../request/extras.js";
import type { Control } from "../../../schedulers/kit/control.js";
import type { Rendering } from "../../../schedulers/kit/render.js";
import { onPath } from "../../../system/programs.js";
import { pickVariables } from "../../../units/env.js";
import type { Scheduler } from "../../../units/scheduler.js";
import { mayRunAgain } from "../../attempts/policy.js";
import {
  noteCancelled,
  type Selection,
  type SubmissionState,
  stillBeingSubmitted,
  unendedItems,
} from "../../record/submission.js";
import type { Backend, SiteSurvey, SurveyInput } from "../backend.js";
import { askGuarded, askQueue, releaseHeld } from "./ask.js";
import { callerSite, type Delivery } from "./client-request.js";
import { readSentFiles } from "./read-files.js";
import { plannedCalls, sendParts } from "./send.js";
import { type SchedulerView, viewOf } from "./view.js";

/** What every scheduler's backend does alike, through its control. */
export function schedulerBackend(
  scheduler: Scheduler,
  control: Control,
  delivery: Delivery,
): Omit<Backend, "sharesFiles" | "output" | "saveOutput"> {
  const viewsOf = (submissions: readonly SubmissionState[]): SchedulerView[] =>
    submissions.map((submission) => viewOf(submission, control));
  return {
    capsWholeSweep: false,
    filePollMs: 1000,
    ownOptions: ({ extraArgs }) => control.ownOptions(extrasFor(extraArgs, scheduler)),
    survey: (input) => survey(scheduler, control, delivery, input),
    canWaitFor(earlier) {
      const { submission } = earlier;
      const isSent =
        mayRunAgain(submission.record) ||
        unendedItems(earlier).every(({ part }) => submission.targetOf(part));
      return control.waitsFor === "nothing" || (submission.record.scheduler === scheduler && isSent);
    },
    calls: (prepared) => plannedCalls(control, delivery, prepared),
    send: (prepared) => sendParts(control, delivery, prepared),
    readFiles: (submission) => readSentFiles(viewOf(submission, control)),
    ask: (submissions, options) => askGuarded(viewsOf(submissions), options, askQueue),
    release: (submissions, options) => askGuarded(viewsOf(submissions), options, releaseHeld),
    cancel: (selections, signal) => cancel(control, selections, signal),
    siteEnv(submission) {
      const { env } = viewOf(submission, control).site();
      // Another job's PATH is left as the caller has it, unless the client needs more.
      return onPath(control.client, submission.env) ? { ...env, PATH: submission.env.PATH } : env;
    },
  };
}

async function survey(
  scheduler: Scheduler,
  control: Control,
  delivery: Delivery,
  input: SurveyInput,
): Promise<SiteSurvey> {
  const { spec, renderings, profile, env, signal } = input;
  const destinations = new Set(renderings.map((rendering) => control.destination?.(rendering)));
  if (destinations.size > 1) {
    const names = [...destinations].map((name) => name ?? "the default");
    throw unsupported(`the items go to different places: ${names.join(", ")}`, "submit a sweep for each");
  }
  // If these fail, the submission itself will say why.
  const quietly = <Value>(asking: Promise<Value> | undefined): Promise<Value | undefined> =>
    Promise.resolve(asking).catch(() => void signal?.throwIfAborted());
  const site = callerSite(control, scheduler, input, { variables: {}, settings: {} });
  site.env = { ...site.env, ...(await control.outerSite?.(env, site)) };
  const settings = (await quietly(control.pin?.(renderings[0] as Rendering, profile, site))) ?? {};
  site.settings = settings;
  const asRoot = process.getuid?.() === 0 && control.kind === "batch";
  const standIn = asRoot ? await quietly(control.standIn?.(site)) : undefined;

  // One question serves all requests of one node, and another all of several.
  const limits = new Map<boolean, number>();
  const longest = delivery.longestCommand?.(input) ?? 0;
  for (const {
    shape: { nodes },
  } of spec.sweep ? renderings : []) {
    if (!limits.has(nodes > 1))
      limits.set(nodes > 1, (await quietly(control.arrayLimit(site, { nodes, longest }))) ?? 1000);
  }
  const client = onPath(control.client, env);
  return {
    site: {
      variables: pickVariables(site.env, (name) => control.siteVariables.test(name)),
      clients: client ? resolve(dirname(client)) : null,
      settings,
    },
    arrayLimits: renderings.map(({ shape }) => limits.get(shape.nodes > 1) ?? 1),
    standIn,
    notes: [],
  };
}

async function cancel(
  control: Control,
  selections: readonly Selection[],
  signal: AbortSignal | undefined,
): Promise<void> {
  const targets = selections.flatMap((selection) => {
    const { submission, item } = selection;
    if (unendedItems(selection).every(({ part }) => submission.targetOf(part)))
      return viewOf(submission, control).openTargets(item);
    throw submission.problem ?? stillBeingSubmitted(submission);
  });
  const [first] = selections;
  if (first && targets.length > 0)
    await control.cancel(targets, viewOf(first.submission, control).site(signal));
  for (const selection of selections) noteCancelled(selection);
}
