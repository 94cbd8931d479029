import { AllotError, usageError } from "../errors.js";
import { lowerWords } from "../request/values.js";
import type { PlannedCall } from "../submit/backends/backend.js";
import { backendOfRecord } from "../submit/backends/table.js";
import { statusOf } from "../submit/follow/status/status.js";
import { prepare } from "../submit/prepare.js";
import { RUN_CHOICES, type RunChoices } from "../submit/record/format.js";
import { select } from "../submit/record/submission.js";
import { retryOf } from "../submit/retry.js";
import { sendPrepared } from "../submit/send.js";
import { type OpenSpec, type SpecChanges, specOf } from "../submit/spec.js";
import { parseGrid, withGrid } from "../submit/sweep/grid.js";
import { readSweep } from "../submit/sweep/read.js";
import { shellLine } from "../units/shell.js";
import { count, quoted } from "../units/words.js";
import type { Call } from "./command.js";
import { gpuIdsFlag } from "./flags/lease.js";
import { PLAN_FLAGS } from "./flags/plan.js";
import { asFlag, givenRequest } from "./flags/request.js";
import { print, printJson, say, sayNotes } from "./output.js";
import { awaitJobs, keepHeapSmall } from "./submission-follow.js";
import { nearby } from "./views/submission.js";

export async function submitCall(call: Call): Promise<number> {
  if (call.has("wait")) keepHeapSmall();
  const open = await specOfCall(call);
  if (!open) {
    say(`all of ${call.text("retry-failed")} completed, so there is nothing to run again`);
    return 0;
  }
  const prepared = await prepare(open, asFlag);
  const { scheduler } = open.spec;
  if (call.has("dry-run")) {
    const calls = backendOfRecord(prepared.record).calls(prepared);
    const output = callsText(calls);
    if (call.has("json")) printJson({ scheduler, calls, output, notes: prepared.notes });
    else {
      print(output);
      sayNotes(prepared.notes);
    }
    return 0;
  }

  const selection = { submission: await sendPrepared(prepared), item: null };
  const status = statusOf(selection, () => false);
  if (call.has("json") && !call.has("wait")) {
    printJson({ ...status, items: undefined, notes: prepared.notes });
    return 0;
  }
  sayNotes(prepared.notes);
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

/** `undefined` for a retry that has nothing to run. */
export async function specOfCall(call: Call): Promise<OpenSpec | undefined> {
  const request = givenRequest(call);
  const changes: SpecChanges = {
    ...runChoices(call),
    gpuIds: gpuIdsFlag(call),
    gpuMemory: call.text("gpu-memory"),
    after: call.all("after").flatMap((list) => list.split(",")),
    afterAny: call.all("after-any").flatMap((list) => list.split(",")),
    retries: call.whole("retries", 0),
    resume: call.whole("resume", 0),
    maxMemory: call.text("max-memory"),
    stall: call.text("stall"),
    trial: call.whole("trial"),
    learn: call.has("learn") || undefined,
    workers: call.whole("workers"),
    workerTime: call.text("worker-time"),
    output: call.text("output"),
    maxRunning: call.whole("max-running"),
    freeze: call.has("freeze") || undefined,
    cleanEnv: call.has("clean-env") || undefined,
    variables: Object.fromEntries(call.all("env").map((text) => variableOf(text, call))),
  };
  const retried = call.text("retry-failed");
  if (retried !== undefined) {
    const flag = ["each", "grid", "file", "to", "profile"].find(call.has);
    const extra = call.args.length > 0 ? "a command" : flag && `--${flag}`;
    if (extra)
      throw usageError(`--retry-failed runs the same again, so it does not take ${extra}`, "leave it out");
    return retryOf(select(retried, call.env), { ...changes, request });
  }
  const [each, to, profile, file] = ["each", "to", "profile", "file"].map(call.text);
  if (call.all("each").length > 1)
    throw usageError(
      "--each is given twice, but a sweep has one file",
      "join the files, or combine one with --grid NAME=VALUES",
    );
  const grid = parseGrid(call.all("grid"));
  const items = each === undefined ? undefined : readSweep(each, call.args, { grid, output: changes.output });
  const { sweep, command } = withGrid(items, grid, call.args);
  return specOf(command, { ...changes, sweep, requests: [request], to, profile, file, env: call.env });
}

function runChoices(call: Call): RunChoices {
  const values = RUN_CHOICES.filter((key) => call.has(lowerWords(key))).map((key) => {
    return [key, PLAN_FLAGS[lowerWords(key)]?.value ? call.text(lowerWords(key)) : true];
  });
  return Object.fromEntries(values);
}

function callsText(calls: readonly PlannedCall[]): string {
  const texts = calls.map(({ command, args, input, script }) => {
    const line = shellLine([command, ...args]);
    const call = input === undefined ? `${line}\n` : `${line} <<'END'\n${input}END\n`;
    return script ? `${call}\n# ${script.path}\n${script.text}` : call;
  });
  const areLong = calls.every(({ input, script }) => input ?? script);
  return texts.join(areLong ? "\n" : "");
}

/** A bare name passes the caller's own value, as is of use beside --clean-env. */
function variableOf(text: string, { env }: Call): [string, string] {
  const [, name = text, value = env[name]] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (value !== undefined) return [name, value];
  throw new AllotError("usage", `--env cannot be ${quoted(text)}`, { hint: "write --env NAME=VALUE" });
}
