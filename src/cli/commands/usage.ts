import { listJobs } from "../../submit/follow/list.js";
import { listedStatusOf } from "../../submit/follow/status/status.js";
import { listUnrecorded } from "../../submit/follow/unrecorded.js";
import { usageReport } from "../../submit/follow/usage-totals.js";
import { parseTime } from "../../units/time.js";
import { type Command, JSON_FLAG } from "../command.js";
import { print, printJson, say, sayNotes, sayWarnings } from "../output.js";
import { listingWarnings } from "../views/submission.js";
import { leftOutNotes, usageTable } from "../views/usage.js";

const USUAL_PERIOD = "7d";

export const usageCommand: Command = {
  summary: "Add up what your jobs used, against what they asked for",
  usage: "[--since AGE] [--json]",
  details: `
It gives CPU, memory and GPU hours by job name or command, with the worst waste first.`,
  flags: {
    since: { value: "AGE", help: `the jobs that ended within this time (default ${USUAL_PERIOD})` },
    ...JSON_FLAG,
  },
  examples: ["allot usage", "allot usage --since 30d --json"],
  async run(call) {
    const period = call.text("since") ?? USUAL_PERIOD;
    const since = Date.now() - parseTime(period, "--since") * 1000;
    const { submissions, unreadable } = await listJobs(call.env, { endedSince: since });
    const unrecorded = await listUnrecorded(call.env, since);
    const statuses = [...submissions, ...unrecorded.submissions].map((submission) =>
      listedStatusOf(submission, () => true),
    );
    const report = usageReport(statuses, since);
    if (call.has("json")) printJson({ since: new Date(since).toISOString(), ...report });
    else if (report.total.jobs === 0) say(`no job of yours ended in the last ${period}`);
    else {
      const { isatty } = require("node:tty") as typeof import("node:tty");
      print(usageTable(report, isatty(1)));
      sayNotes(leftOutNotes(report.total));
    }
    sayWarnings([...listingWarnings(statuses, unreadable), ...unrecorded.warnings]);
    return 0;
  },
};
