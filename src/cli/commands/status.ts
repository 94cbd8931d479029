import { AllotError, usageError } from "../../errors.js";
import { hasEnded } from "../../schedulers/kit/control.js";
import { listJobs, prune } from "../../submit/follow/list.js";
import { refresh } from "../../submit/follow/poll.js";
import { listedStatusOf, statusOf } from "../../submit/follow/status/status.js";
import { listUnrecorded } from "../../submit/follow/unrecorded.js";
import { standingItems } from "../../submit/record/retries/standing.js";
import { parseTime } from "../../units/time.js";
import { count } from "../../units/words.js";
import { type Call, type Command, JSON_FLAG } from "../command.js";
import { print, printJson, say, sayWarnings } from "../output.js";
import { watchStatus } from "../status-watch.js";
import { selectAll, selectUnended } from "../submission-follow.js";
import { details, isInDoubt, listingWarnings, overview } from "../views/submission.js";

const RECENT = 20;

export const statusCommand: Command = {
  summary: "List your jobs, or show one in detail",
  usage: "[ID...] [--all | --watch] [--json]",
  details: `
With no id it lists your unfinished jobs and the last ${RECENT} that ended. With an id it also shows what
the job used, why it failed, and what to change in its request.
A job is pending, running, completed, failed, timeout, out-of-memory, preempted, cancelled or lost.
Your plain sbatch jobs are shown too, but by --json only when you give their ids.`,
  flags: {
    all: { short: "a", help: "list older jobs too" },
    watch: {
      help: "show progress until the jobs have ended; with --json, a line for each change",
    },
    prune: {
      value: "AGE",
      help: "forget jobs that ended over this long ago, such as 30d; output files stay",
    },
    ...JSON_FLAG,
  },
  maxArgs: Infinity,
  examples: ["allot status", "allot status slurm:81", "allot status --watch 81"],
  async run(call) {
    if (call.has("watch")) return watchCall(call);
    if (call.has("prune")) return pruneCall(call);
    if (call.args.length === 0) return list(call);
    const selections = await selectAll(call, "status");
    await refresh(selections.map(({ submission }) => submission));
    const statuses = selections.map((selection) =>
      statusOf(selection, call.has("json") ? undefined : isInDoubt),
    );
    if (call.has("json")) printJson(statuses.length > 1 ? statuses : statuses[0]);
    else print(statuses.length > 1 ? overview(statuses) : statuses.map(details).join(""));
    const missing = selections.find(({ submission }) => submission.problem?.code.startsWith("command-"))
      ?.submission.problem;
    if (missing)
      throw new AllotError(missing.code, missing.message, {
        hint: "this is the last state known; ask where the scheduler's clients are installed",
      });
    sayWarnings(listingWarnings(statuses));
    return 0;
  },
};

async function list(call: Call): Promise<number> {
  const wanted = call.has("all") ? {} : { lastEnded: RECENT };
  const [listing, unrecorded] = await Promise.all([
    listJobs(call.env, wanted),
    // A program that cancels all that is listed must not reach jobs that it never saw.
    call.has("json") ? { submissions: [], warnings: [] } : listUnrecorded(call.env),
  ]);
  const { unreadable, unopened } = listing;
  const submissions = [...listing.submissions, ...unrecorded.submissions].sort(
    (a, b) => a.record.submittedAt - b.record.submittedAt,
  );
  const all = submissions.map((submission) => ({
    ...listedStatusOf(submission, () => false, standingItems({ submission, item: null })),
    items: undefined,
  }));
  const older = new Set(call.has("all") ? [] : all.filter(({ state }) => hasEnded(state)).slice(0, -RECENT));
  const shown = all.filter((each) => !older.has(each));
  if (call.has("json")) printJson(shown);
  else if (shown.length > 0) print(overview(shown));
  else say("you have no jobs; allot submit sends one");
  const hidden = older.size + unopened;
  if (hidden > 0) say(`${count(hidden, "older job")} not shown; add --all`);
  sayWarnings([...listingWarnings(shown, unreadable), ...unrecorded.warnings]);
  return 0;
}

async function watchCall(call: Call): Promise<number> {
  const other = ["prune", "all"].find(call.has);
  if (other)
    throw usageError(`--watch follows jobs until they end, and does not take --${other}`, "give one of them");
  const selections = call.args.length > 0 ? await selectAll(call, "status") : await selectUnended(call);
  return selections.length > 0 ? watchStatus(call, selections) : list(call);
}

async function pruneCall(call: Call): Promise<number> {
  if (call.args.length > 0)
    throw new AllotError("usage", "--prune goes by age, and takes no id", {
      hint: "write allot status --prune 30d",
    });
  const pruned = await prune(parseTime(call.text("prune") ?? "", "--prune"), call.env);
  if (call.has("json")) printJson({ pruned });
  else say(`removed ${count(pruned.length, "record")}; output files stay`);
  return 0;
}
