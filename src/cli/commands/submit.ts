import { AllotError } from "../../errors.js";
import { lowerWords } from "../../request/values.js";
import { RUN_CHOICES } from "../../submit/record/format.js";
import { ROLE } from "../../system/role.js";
import { type Command, JSON_FLAG } from "../command.js";
import { CARD_FLAGS } from "../flags/lease.js";
import { PLAN_FLAGS } from "../flags/plan.js";
import { COMMON_FIELDS, REQUEST_FLAGS, SITE_FIELDS, TASK_FIELDS, TO_FLAG } from "../flags/request.js";

export const submitCommand: Command = {
  summary: "Send a job to the scheduler, or to this machine's own queue",
  usage: "[FLAGS] -- COMMAND",
  details: `
It prints the job's id. The command runs in this directory, with your variables, and its output
goes to allot-ID.out. Follow it with allot status, logs and wait.`,
  flags: {
    ...REQUEST_FLAGS,
    file: { value: "FILE", help: "run a job script written for any scheduler, or read a request file" },
    ...TO_FLAG,
    ...CARD_FLAGS,
    ...Object.fromEntries(
      Object.entries(PLAN_FLAGS).filter(([flag]) => RUN_CHOICES.some((key) => lowerWords(key) === flag)),
    ),
    wait: { help: "follow the output, and exit with the job's status" },
    after: {
      value: "ID",
      help: "start when that job has completed; be cancelled if it does not",
      repeats: true,
    },
    "after-any": { value: "ID", help: "start when that job has ended, however it ended", repeats: true },
    resume: { value: "N", help: "run up to N more times after a time limit, preemption or a lost node" },
    retries: { value: "N", help: "run up to N more times after a failure" },
    "max-memory": {
      value: "SIZE",
      help: "after running out of memory, run again with twice as much, up to this",
    },
    stall: { value: "TIME", help: "end it as failed when it writes no output for this long" },
    output: { value: "FILE", help: "the output file; {id} is filled in, and a sweep's {index} and {COLUMN}" },
    env: { value: "NAME=VALUE", help: "add a variable", repeats: true },
    "clean-env": { help: "do not give the job your variables" },
    freeze: { help: "run this git tree's code as it is now, whatever you edit later" },
    each: { value: "FILE", help: "an item for each line (- is stdin); use {} or {COLUMN} in the command" },
    grid: {
      value: "NAME=VALUES",
      help: "every combination, such as --grid lr=0.1,0.01 --grid seed=0..4; use {lr}",
      repeats: true,
    },
    "max-running": { value: "N", help: "run at most N items at once" },
    trial: { value: "N", help: "run N items first; if they all fail, the rest never start" },
    learn: { help: "ask for the memory that earlier runs needed, up to --memory" },
    workers: { value: "N", help: "pack the items into N of the scheduler's jobs, the workers" },
    "worker-time": {
      value: "TIME",
      help: "a worker's time limit (default an hour more than --time)",
    },
    "retry-failed": { value: "ID", help: "send again what did not complete; other flags change its request" },
    "dry-run": { help: "print what would be sent, and send nothing" },
    ...JSON_FLAG,
  },
  groups: {
    Common: [...COMMON_FIELDS, "wait", "output", "file", "dry-run"],
    "Several tasks or nodes": ["framework", ...TASK_FIELDS],
    "Finishing unattended": [
      "resume",
      "retries",
      "max-memory",
      "stall",
      "signal",
      "requeue",
      "freeze",
      "after",
      "after-any",
    ],
    "Sweeps (a job for each item)": [
      "each",
      "grid",
      "max-running",
      "trial",
      "learn",
      "workers",
      "worker-time",
      "retry-failed",
    ],
    "Choosing GPUs": ["gpu-type", ...Object.keys(CARD_FLAGS), "gpu-names"],
    "The scheduler": ["to", ...SITE_FIELDS],
    Other: ["env", "clean-env", "threads", "bind", "finetune", "json"],
  },
  takesCommand: true,
  examples: [
    "allot submit --gpus 1 --time 2h --wait -- python train.py",
    "allot submit --gpus 4 --time 4h --resume 20 --freeze --framework torch -- python train.py",
    "allot submit --each inputs.csv --memory 32G --trial 5 --learn --retries 1 -- ./step {file}",
    "allot submit --file old.pbs",
  ],
  async run(call) {
    const role = call.env[ROLE];
    if (role) return (await import("../../submit/worker/main.js")).runRole(role, call.args, call.env);
    if (call.has("wait") && call.has("dry-run")) {
      throw new AllotError("usage", "--dry-run sends nothing to --wait for", { hint: "give one of them" });
    }
    return (await import("../submit-call.js")).submitCall(call);
  },
};
