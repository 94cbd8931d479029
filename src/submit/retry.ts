import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError } from "../errors.js";
import { loadProfile } from "../request/profile.js";
import { Resources } from "../request/resources.js";
import { onPath } from "../schedulers/find.js";
import { count } from "../units/words.js";
import { refresh } from "./follow/poll.js";
import type { Wish } from "./prepare.js";
import { SCRIPT_FILE } from "./record/item-command.js";
import { isOver, itemsIn, type Selection } from "./record/submission.js";
import { storedEntries } from "./sweep/read.js";

/**
 * The same submission again, for the items that did not complete; `undefined` if all did.
 * `changes` go over each item's request, such as more time for those that ran out of it.
 */
export async function retryOf(
  selection: Selection,
  changes: Resources,
  signal?: AbortSignal,
): Promise<Wish | undefined> {
  const { submission, item } = selection;
  const { record, spool } = submission;
  await refresh([submission], signal);
  if (submission.problem) throw submission.problem;
  if (!isOver(selection)) {
    throw new AllotError(
      "failed",
      `${submission.idOf(item)} has not ended, so its failures are not all known`,
      {
        hint: `wait for it with allot wait ${submission.idOf(item)}, or cancel it`,
      },
    );
  }
  const failed = itemsIn(selection).filter(({ outcome }) => outcome.state !== "completed");
  if (failed.length === 0) return undefined;
  if (record.kind === "array") {
    throw new AllotError("unsupported", `${submission.idOf()} is a script's own array, not a sweep`, {
      hint: `submit it again with these indices: ${failed
        .map(({ number }) => number)
        .slice(0, 50)
        .join()}`,
    });
  }
  const { env } = submission.site();
  const requests = record.requests.map((request) => changes.withDefaults(request));
  const entryOf = record.kind === "sweep" ? storedEntries(spool) : undefined;
  const profileName = record.profile ?? undefined;
  return {
    command: record.command,
    script: record.script
      ? { name: record.script, text: readFileSync(join(spool, SCRIPT_FILE), "utf8") }
      : undefined,
    sweep: entryOf && {
      name: submission.idOf(),
      columns: record.columns,
      entries: failed.map(({ number }) => entryOf(number)),
      notes: [],
    },
    requests: failed.map(({ part }) => requests[record.parts[part]?.request ?? 0] ?? new Resources()),
    scheduler: record.scheduler,
    profile: loadProfile({ name: profileName, env, cwd: record.cwd }),
    profileName,
    maxRunning: record.maxRunning ?? undefined,
    // Items are numbered anew, so a name without the id would put one's output over another's.
    output:
      record.output === null || !entryOf || /\{(id|job)\}|\/$|^\/dev\//.test(record.output)
        ? (record.output ?? undefined)
        : record.output.replace(/(\.[^./]*)?$/, "-{id}$1"),
    framework: (record.framework ?? undefined) as Wish["framework"],
    threads: (record.threads ?? undefined) as Wish["threads"],
    variables: record.variables,
    cleanEnv: record.cleanEnv,
    cwd: record.cwd,
    // The caller's variables as they are now, on the scheduler that it was.
    env: {
      ...env,
      ...(onPath(submission.control?.client ?? "sh", submission.env) && { PATH: submission.env.PATH }),
    },
    signal,
    notes: entryOf
      ? [`${count(failed.length, "item")} of ${submission.idOf()} did not complete, and will run again`]
      : [],
  };
}
