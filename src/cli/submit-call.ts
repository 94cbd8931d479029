import { AllotError } from "../errors.js";
import { findScheduler } from "../schedulers/find.js";
import { rehearsalText, rehearse, sendSubmission } from "../submit/backends/scheduler/send.js";
import { statusOf } from "../submit/follow/status.js";
import { prepare, type Wish } from "../submit/prepare.js";
import { select } from "../submit/record/submission.js";
import { retryOf } from "../submit/retry.js";
import { scriptOf } from "../submit/submit.js";
import { readSweep } from "../submit/sweep/read.js";
import { count, quoted } from "../units/words.js";
import type { Call } from "./command.js";
import { readRequest } from "./flags/request.js";
import { print, printJson, say, sayNotes } from "./output.js";
import { awaitJobs, keepHeapSmall } from "./submission-follow.js";
import { nearby } from "./views/submission.js";

export async function submitCall(call: Call): Promise<number> {
  if (call.has("wait")) keepHeapSmall();
  const wish = await wishOf(call);
  if (!wish) {
    say(`all of ${call.text("retry-failed")} completed, so there is nothing to run again`);
    return 0;
  }
  const draft = await prepare(wish);
  if (call.has("dry-run")) {
    const calls = rehearse(draft);
    const output = rehearsalText(calls);
    if (call.has("json")) printJson({ scheduler: wish.scheduler, calls, output, notes: draft.notes });
    else {
      print(output);
      sayNotes(draft.notes);
    }
    return 0;
  }

  const selection = { submission: await sendSubmission(draft), item: null };
  const status = statusOf(selection, () => false);
  if (call.has("json") && !call.has("wait")) {
    printJson({ ...status, items: undefined, notes: draft.notes });
    return 0;
  }
  sayNotes(draft.notes);
  if (!call.has("wait")) {
    print(`${status.id}\n`);
    return 0;
  }
  const what = status.counts
    ? count(selection.submission.items.length, "item")
    : `output in ${nearby(status.output ?? "")}`;
  say(`submitted ${status.id}; ${what}`);
  return awaitJobs(call, [selection], true);
}

async function wishOf(call: Call): Promise<Wish | undefined> {
  const { request, own, profile, file, notes } = await readRequest(call);
  const given = {
    after: call.all("after").flatMap((list) => list.split(",")),
    output: call.text("output"),
    framework: call.text("framework") as Wish["framework"],
    threads: call.text("threads") as Wish["threads"],
    maxRunning: call.whole("max-running"),
    cleanEnv: call.has("clean-env") || undefined,
  };
  const variables = Object.fromEntries(call.all("env").map((text) => variableOf(text, call)));

  const retried = call.text("retry-failed");
  if (retried !== undefined) {
    const extra =
      call.args.length > 0
        ? "a command"
        : ["each", "file", "to", "profile"].filter(call.has).map((flag) => `--${flag}`)[0];
    if (extra)
      throw new AllotError("usage", `--retry-failed runs the same again, so it does not take ${extra}`, {
        hint: "leave it out",
      });
    const wish = await retryOf(select(retried, call.env), own);
    const changes = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
    return wish && { ...wish, ...changes, variables: { ...wish.variables, ...variables } };
  }

  const found = findScheduler({ to: call.text("to"), profile, env: call.env });
  const [each, script] = [call.text("each"), scriptOf(call.text("file"), file)];
  const command = call.args;
  return {
    ...given,
    command,
    script,
    sweep: each === undefined ? undefined : readSweep(each, command),
    requests: [request],
    scheduler: found.scheduler,
    profile,
    profileName: call.text("profile"),
    variables,
    env: call.env,
    notes: [...notes, ...found.notes],
  };
}

/** A bare name passes the caller's own value, as is of use beside --clean-env. */
function variableOf(text: string, { env }: Call): [string, string] {
  const [, name = text, value = env[name]] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (value !== undefined) return [name, value];
  throw new AllotError("usage", `--env cannot be ${quoted(text)}`, { hint: "write --env NAME=VALUE" });
}
