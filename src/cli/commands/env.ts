import { AllotError } from "../../errors.js";
import { exportLines, SHELLS } from "../../units/shell.js";
import { type Command, JSON_FLAG } from "../command.js";
import { COMMON_PLAN, OTHER_PLAN, PLAN_FLAGS, TASK_PLAN } from "../flags/plan.js";
import { print, printJson, sayWarnings } from "../output.js";
import { planOf } from "../plan-call.js";

export const envCommand: Command = {
  summary: "Print the variables that allot run would give a task",
  usage: "[FLAGS] [-- COMMAND...]",
  details: `
It holds no GPU: on a shared machine, use allot run or allot reserve.
If COMMAND is a launcher such as torchrun, it prints the launcher's variables.`,
  flags: {
    rank: { value: "N", help: "which task (default the first on this node)" },
    shell: { value: "SHELL", help: "the syntax to print (default sh)", choices: SHELLS },
    ...PLAN_FLAGS,
    ...JSON_FLAG,
  },
  groups: {
    Common: [...COMMON_PLAN, "shell", "json"],
    "Several tasks or nodes": ["rank", ...TASK_PLAN],
    Other: [...OTHER_PLAN, "gpu-names"],
  },
  takesCommand: true,
  examples: [
    'eval "$(allot env)"',
    "allot env --tasks 4 --rank 2 --json",
    "allot env --threads language --shell fish | source",
  ],
  async run(call) {
    const { tasks, launcher, warnings } = await planOf(call);
    const rank = call.whole("rank", 0);
    const task =
      tasks.find((one) => (rank === undefined ? one.gpuIds !== null : one.rank === rank)) ??
      (rank === undefined ? tasks[0] : undefined);
    if (!task) {
      const [first, last] = [tasks[0]?.rank, tasks.at(-1)?.rank];
      throw new AllotError("usage", `the plan has no rank ${rank}`, {
        hint:
          first === last
            ? `its one task is rank ${first}; --tasks makes more`
            : `its ranks are ${first} to ${last}`,
      });
    }
    const variables = rank === undefined && launcher ? launcher.env : task.env;
    sayWarnings(warnings);
    if (call.has("json")) printJson(variables);
    else print(exportLines(variables, SHELLS.find((name) => name === call.text("shell")) ?? "sh"));
    return 0;
  },
};
