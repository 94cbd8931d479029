import { AllotError } from "../../errors.js";
import { runAsCommand } from "../../run/as-command.js";
import { origin } from "../../system/origin.js";
import type { Command } from "../command.js";
import { LEASE_FLAGS, leaseFlags, limitFlag, secondsFlag } from "../flags/lease.js";
import { fileRequest, PLAN_FLAGS, planOptions } from "../flags/plan.js";
import { print, say } from "../output.js";

export const runCommand: Command = {
  summary: "Start a command as the job's tasks, each with its share",
  usage: "[FLAGS] -- COMMAND...",
  details: `With one task, allot becomes the command. In a job of several nodes or tasks it starts them all.
The exit status is the command's, or the first failed task's; allot's own failures are 125 to 127.`,
  flags: {
    ...PLAN_FLAGS,
    ...LEASE_FLAGS,
    gpus: { value: "N|all", help: "wait for this many GPUs and hold them; 0 hides them all" },
    time: {
      value: "TIME",
      help: "end it after this long, with 124; it may then use cards kept for a later start",
    },
    prefix: { help: "start each line of output with its task's rank" },
    "output-dir": { value: "DIR", help: "write each task's output to DIR/rank-N.log" },
    grace: {
      value: "TIME",
      help: "between TERM and KILL at the time limit or once a task has failed; 10s unless given",
    },
    "start-timeout": { value: "TIME", help: "how long other nodes may take to start; 5m unless given" },
  },
  takesCommand: true,
  passesStatus: true,
  examples: [
    "allot run -- ./solve",
    "allot run --tasks 4 --prefix -- python worker.py",
    "allot run --gpus 2 --framework torch -- python train.py",
    "allot run --threads language -- julia solve.jl",
  ],
  async run(call) {
    if (call.args.length === 0)
      throw new AllotError("usage", "run needs a command", { hint: "write allot run [FLAGS] -- COMMAND" });
    const { command: _, ...planning } = planOptions(call);
    const { onWait: __, ...leasing } = leaseFlags(call);
    const options = {
      ...planning,
      ...leasing,
      request: await fileRequest(call),
      timeSeconds: limitFlag(call),
      prefix: call.has("prefix"),
      outputDir: call.text("output-dir"),
      graceSeconds: secondsFlag(call, "grace"),
      startTimeoutSeconds: secondsFlag(call, "start-timeout"),
      onMessage: say,
    };
    const { status, script } = await runAsCommand(call.args, options, origin());
    if (script) print(script);
    return status;
  },
};
