import { type Command, JSON_FLAG } from "../command.js";
import { awaitJobs, selectAll } from "../submission-follow.js";

export const waitCommand: Command = {
  summary: "Wait for jobs to end, and exit with their status",
  usage: "ID... [--json]",
  details: `
It exits with the command's own status; with 124 for a time-out, 143 if the job was cancelled or
preempted, and 125 if it was lost. A sweep with failures gives 1, and a table of them.
Of several jobs, the first that did not complete decides. Ctrl-C leaves them running.
On Slurm it also takes your own jobs that allot did not submit.`,
  flags: JSON_FLAG,
  maxArgs: Infinity,
  passesStatus: true,
  examples: ["allot wait slurm:81", 'allot wait "$(allot submit -- ./prepare)" && echo done'],
  run: async (call) => awaitJobs(call, await selectAll(call, "wait"), false),
};
