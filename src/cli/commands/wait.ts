import { type Command, JSON_FLAG } from "../command.js";
import { awaitJobs, selectAll } from "../submission-follow.js";

export const waitCommand: Command = {
  summary: "Wait for jobs to end, and exit with their status",
  usage: "ID... [--json]",
  details: `
The status is the command's own, or 124 for a time-out, 143 if cancelled or preempted, and 125 if
lost. A sweep with failed items gives 1. Of several jobs, the first that did not complete decides.
Ctrl-C leaves the jobs running.`,
  flags: JSON_FLAG,
  maxArgs: Infinity,
  passesStatus: true,
  examples: ["allot wait slurm:81", 'allot wait "$(allot submit -- ./prepare)" && echo done'],
  run: async (call) => awaitJobs(call, await selectAll(call, "wait"), false),
};
