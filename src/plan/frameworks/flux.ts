import { AllotError } from "../../errors.js";
import { checkProgram } from "../../system/programs.js";
import { count } from "../../units/words.js";
import type { Framework } from "./framework.js";

export const flux: Framework = {
  usesGpus: true,
  tasksPerNode: () => 1,
  launcher({ layout, worldSize }) {
    const short = layout.nodes.find(({ gpus, tasks }) => gpus > 0 && gpus < tasks);
    if (short) {
      throw new AllotError(
        "does-not-fit",
        `Flux gives each task whole GPUs, but ${short.host} has ${count(short.gpus, "GPU")} for ${short.tasks} tasks`,
        {
          hint: "ask for fewer tasks, or for --gpus-per-node 0",
        },
      );
    }
    // -g counts for each task, not for each node.
    const gpus = layout.nodes.reduce(
      (least, node) => Math.min(least, Math.floor(node.gpus / node.tasks)),
      Infinity,
    );
    return {
      perNode: false,
      args: ["-N", `${layout.nodes.length}`, "-n", `${worldSize}`, ...(gpus ? ["-g", `${gpus}`] : [])],
    };
  },
  suppliesLauncher: true,
  commandLine(_command, { launcher, ownLauncher, env, taskCommand }) {
    if (ownLauncher) return undefined;
    checkProgram(["flux"], env);
    return ["flux", "run", ...launcher.args, ...taskCommand()];
  },
};
