import { AllotError } from "../../errors.js";
import { runAsCommand } from "../../run/as-command.js";
import { origin } from "../../system/origin.js";
import type { Command } from "../command.js";
import { LEASE_FLAGS, leaseFlags, limitFlag, secondsFlag } from "../flags/lease.js";
import { COMMON_PLAN, fileRequest, OTHER_PLAN, PLAN_FLAGS, planOptions, TASK_PLAN } from "../flags/plan.js";
import { print, say } from "../output.js";

export const runCommand: Command = {
  summary: "Run a command now, with its threads, GPUs and ranks set",
  usage: "[FLAGS] -- COMMAND...",
  details: `
Inside a job it starts the command once for each task, on every node. With no scheduler, --gpus
waits for free GPUs and holds them until the command ends.
It exits with the command's status, or the first failed task's; its own failures are 125 to 127.`,
  flags: {
    ...PLAN_FLAGS,
    ...LEASE_FLAGS,
    gpus: { value: "N|all", help: "wait for this many GPUs and hold them; 0 hides them all" },
    time: {
      value: "TIME",
      help: "end it after this long, with status 124; a short run may get GPUs sooner",
    },
    prefix: { help: "start each line of output with its task's rank" },
    "output-dir": { value: "DIR", help: "write each task's output to DIR/rank-N.log" },
    grace: {
      value: "TIME",
      help: "from TERM to KILL, at --time or once a task has failed (default 10s)",
    },
    "start-timeout": { value: "TIME", help: "how long other nodes may take to start (default 5m)" },
  },
  groups: {
    Common: [...COMMON_PLAN, "time"],
    "Choosing GPUs": ["gpu-type", "gpu-ids", "gpu-memory", "gpu-names", "no-wait", "timeout"],
    "Several tasks or nodes": [...TASK_PLAN, "prefix", "output-dir", "start-timeout"],
    Other: [...OTHER_PLAN, "grace"],
  },
  takesCommand: true,
  passesStatus: true,
  examples: [
    "allot run -- ./solve",
    "allot run --gpus 2 -- python train.py",
    "allot run --tasks 4 --prefix -- python worker.py",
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
