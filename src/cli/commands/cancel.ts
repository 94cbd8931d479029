import { usageError } from "../../errors.js";
import { hasEnded } from "../../schedulers/kit/control.js";
import { cancelSelections as cancelJobs } from "../../submit/follow/cancel.js";
import { statusOf } from "../../submit/follow/status/status.js";
import { type Command, JSON_FLAG } from "../command.js";
import { printJson, say } from "../output.js";
import { selectAll, selectUnended } from "../submission-follow.js";
import { stateText } from "../views/submission.js";

export const cancelCommand: Command = {
  summary: "End jobs, or take them out of the queue",
  usage: "ID... | --all [--json]",
  details: `
81_3 is item 3 of a sweep. A job that has already ended is left as it is.`,
  flags: { all: { help: "every job that you sent with allot" }, ...JSON_FLAG },
  maxArgs: Infinity,
  examples: ["allot cancel slurm:81", "allot cancel 81_3 81_4", "allot cancel --all"],
  async run(call) {
    const isAll = call.has("all");
    if (isAll && call.args.length > 0) throw usageError("--all takes no id", "give one or the other");
    const selections = isAll ? await selectUnended(call) : await selectAll(call, "cancel");
    const cancelled = await cancelJobs(selections);
    const statuses = selections.map((selection) => ({
      ...statusOf(selection, () => false),
      items: undefined,
    }));
    if (call.has("json")) {
      printJson(isAll || statuses.length > 1 ? statuses : statuses[0]);
      return 0;
    }
    if (statuses.length === 0) say("you have no jobs to cancel");
    statuses.forEach((status, at) => {
      const early = !cancelled.some((selection) => selection === selections[at]);
      const text = hasEnded(status.state) ? stateText(status) : "is cancelled, and still ending";
      say(`${status.id} ${early ? `had ended already (${text})` : text}`);
    });
    return 0;
  },
};
