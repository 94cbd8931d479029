import { existsSync } from "node:fs";
import { AllotError } from "../../errors.js";
import { logsOf } from "../../submit/follow/logs.js";
import { statusOf } from "../../submit/follow/status/status.js";
import { hasFailed, standingItems } from "../../submit/record/retries/standing.js";
import { itemsIn, type Selection } from "../../submit/record/submission.js";
import type { Command } from "../command.js";
import { print, say } from "../output.js";
import { interruptibly, reporter, selectAll } from "../submission-follow.js";
import { stateText } from "../views/submission.js";

export const logsCommand: Command = {
  summary: "Print a job's output",
  usage: "[-f] [--tail N] [--failed] ID",
  details: `
For a sweep it prints each item's in turn; 81_3 is item 3 alone.`,
  flags: {
    follow: { short: "f", help: "go on until the job has ended" },
    tail: { value: "N", help: "only the last N lines of each item" },
    failed: { help: "only the items that ended without completing" },
  },
  maxArgs: 1,
  examples: ["allot logs slurm:81", "allot logs -f 81_3", "allot logs --failed --tail 5 81"],
  async run(call) {
    const options = { follow: call.has("follow"), tail: call.whole("tail", 0), failed: call.has("failed") };
    const selection = (await selectAll(call, "logs"))[0] as Selection;
    return interruptibly([selection], async (signal) => {
      let any = false;
      // Progress would come between the lines of the output.
      const onLook =
        selection.item !== null || selection.submission.record.kind === "job"
          ? reporter([selection])
          : undefined;
      for await (const chunk of logsOf(selection, { ...options, signal }, onLook)) {
        print(chunk);
        any = true;
      }
      if (any || options.tail === 0) return 0;
      const status = statusOf(selection, () => false);
      const failures = standingItems(selection).filter(hasFailed).length;
      if (options.failed && (failures === 0 || status.counts)) {
        const what =
          failures === 0 ? `nothing of ${status.id} has failed` : `what failed of ${status.id} has no output`;
        say(`${what} (${stateText(status)})`);
        return 0;
      }
      const isUnplaced =
        !selection.submission.isRecorded && itemsIn(selection).every(({ outcome }) => !outcome.output);
      if (status.startedAt && isUnplaced) {
        throw new AllotError(
          "not-found",
          `${status.scheduler} does not say where the output of ${status.id} went`,
          {
            hint: `it ran in ${selection.submission.record.cwd}`,
          },
        );
      }
      const gone = status.startedAt && status.output && !existsSync(status.output);
      say(gone ? `${status.output} is no longer there` : `${status.id} has no output (${stateText(status)})`);
      return gone ? 1 : 0;
    });
  },
};
