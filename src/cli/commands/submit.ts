import { AllotError } from "../../errors.js";
import { lowerWords } from "../../request/values.js";
import { RUN_CHOICES } from "../../submit/record/format.js";
import { ROLE } from "../../system/role.js";
import { type Command, JSON_FLAG } from "../command.js";
import { CARD_FLAGS } from "../flags/lease.js";
import { PLAN_FLAGS } from "../flags/plan.js";
import { REQUEST_FLAGS, TO_FLAG } from "../flags/request.js";

export const submitCommand: Command = {
  summary: "Send a job to the scheduler, or to this machine's own queue",
  usage: "[FLAGS] -- COMMAND",
  details: `
It prints the job's id. In the job the command runs as under allot run, in this directory and
with these variables; its output goes to allot-ID.out. A script given by --file runs once, as it is.
With --each there is one job for each line of FILE, and {} in the command stands for the line.
With CSV or JSON Lines, {NAME} stands for a column; with --grid, for one of its names.`,
  flags: {
    ...REQUEST_FLAGS,
    file: { value: "FILE", help: "a job script to run, or a file to read the request from" },
    ...TO_FLAG,
    ...CARD_FLAGS,
    ...Object.fromEntries(
      Object.entries(PLAN_FLAGS).filter(([flag]) => RUN_CHOICES.some((key) => lowerWords(key) === flag)),
    ),
    wait: { help: "follow the output, and exit with the job's status" },
    after: { value: "ID", help: "start only when that job has completed", repeats: true },
    "after-any": { value: "ID", help: "start when that job has ended, however it ended", repeats: true },
    resume: { value: "N", help: "continue up to N more times after a time limit, preemption or a lost node" },
    retries: { value: "N", help: "run up to N more times after a failure" },
    "max-memory": {
      value: "SIZE",
      help: "after running out of memory, run again with twice as much, up to this",
    },
    stall: { value: "TIME", help: "end an attempt as failed when it writes no output for this long" },
    output: { value: "FILE", help: "where the output goes; {id}, {index} and columns are filled in" },
    env: { value: "NAME=VALUE", help: "add a variable", repeats: true },
    "clean-env": { help: "do not give the job your variables" },
    freeze: { help: "run the code of this git tree as it is now, whatever you edit later" },
    each: { value: "FILE", help: "one job for each line; - is standard input" },
    grid: {
      value: "NAME=VALUES",
      help: "one job for each combination, such as lr=0.1,0.01 or seed=0..4",
      repeats: true,
    },
    "max-running": { value: "N", help: "the most of them to run at once" },
    trial: { value: "N", help: "run N items first; if they all fail, the rest never start" },
    learn: { help: "ask for the memory that earlier runs needed, up to --memory" },
    workers: { value: "N", help: "run the items inside N of the scheduler's jobs" },
    "worker-time": {
      value: "TIME",
      help: "how long each of those lasts; by default an hour more than --time",
    },
    "retry-failed": { value: "ID", help: "run again what did not complete; flags change its request" },
    "dry-run": { help: "print what would be sent, and send nothing" },
    ...JSON_FLAG,
  },
  takesCommand: true,
  examples: [
    "allot submit --gpus 1 --time 2h --wait -- python train.py",
    "allot submit --nodes 2 --gpus-per-node 4 --framework torch -- python train.py",
    "allot submit --gpus 4 --time 4h --resume 20 --freeze --framework torch -- python train.py",
    "allot submit --file job.sh --after slurm:81",
    "allot submit --gpus 1 --each runs.csv --max-running 8 -- python train.py --lr {lr} --seed {seed}",
    "allot submit --grid lr=1e-3,1e-2 --grid seed=0..4 -- python train.py --lr {lr} --seed {seed}",
    "allot submit --retry-failed slurm:81 --time 4h",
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
