import { launcherIn, programOf } from "../../plan/launcher-detect.js";
import { REQUEST_FORMATS } from "../../request/file.js";
import { type Command, JSON_FLAG } from "../command.js";
import { COMMON_FIELDS, REQUEST_FLAGS, readRequest, SITE_FIELDS, TASK_FIELDS } from "../flags/request.js";
import { OUTPUT_FLAGS, printRequest, reportRequest } from "../views/request.js";

export const requestCommand: Command = {
  summary: "Write a job script for a scheduler, or convert one",
  usage: "[FLAGS] [-- COMMAND]",
  details: `
It prints a whole script or manifest if there is a command to run, and otherwise the directives.
With no scheduler from --to or a profile, it prints what the request adds up to.
Flags override --file. What is rounded up or left out is noted on stderr.`,
  flags: { ...REQUEST_FLAGS, ...OUTPUT_FLAGS, ...JSON_FLAG },
  groups: {
    Common: ["to", ...COMMON_FIELDS, "gpu-type", "file", "format", "json"],
    "Several tasks or nodes": TASK_FIELDS,
    "The scheduler": [...SITE_FIELDS, "signal", "requeue"],
  },
  takesCommand: true,
  examples: [
    "allot request --to slurm --nodes 2 --gpus-per-node 4 --memory 64G --time 4h",
    "allot request --to kubernetes --image python:3.12 --cpus 4 -- python train.py",
    "allot request --file old.sge --to slurm > new.sh",
    "allot request --file job.sh --format toml > request.toml",
  ],
  async run(call) {
    const format = call.text("format");
    const writesScript = !call.has("json") && !REQUEST_FORMATS.some((name) => name === format);
    const report = reportRequest(format, await readRequest(call, writesScript), call.args);
    const { tasks } = report.shape;
    const startsTasks = programOf(call.args) === "allot" || launcherIn(call.args);
    if (tasks > 1 && call.args[0] && !startsTasks) {
      report.notes.push(
        `the command is not started for each of the ${tasks} tasks unless "allot run --" comes before it`,
      );
    }
    printRequest(call, report);
    return 0;
  },
};
