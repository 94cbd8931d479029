import { AllotError } from "../../errors.js";
import { programOf } from "../launcher-detect.js";
import type { CommandContext, Framework, LauncherContext, LauncherPart } from "./framework.js";
import { torch, torchrunVariables } from "./torch.js";

export const torchtune: Framework = {
  ...torch,
  launcher,
  perNode: true,
  impliedBy: undefined,
  commandLine: tuneCommand,
};

function launcher(context: LauncherContext): LauncherPart {
  const { layout, worldSize, placement, options } = context;
  const { finetune = "full" } = options;
  if (placement.nodes > 1 && finetune !== "full") {
    throw new AllotError("unsupported", `torchtune has no ${finetune} recipe for several nodes`, {
      hint: "use one node, or --finetune full",
    });
  }
  const single = worldSize === 1;
  const spread = [
    `--nnodes=${placement.nodes}`,
    `--nproc_per_node=${placement.localWorldSize}`,
    `--rdzv_endpoint=${layout.headHost}:${layout.port}`,
  ];
  return {
    perNode: true,
    args: single ? [] : spread,
    recipe: `${finetune === "full" ? "full" : "lora"}_finetune_${single ? "single_device" : "distributed"}`,
    configSuffix: `_${finetune}${single ? "_single_device" : ""}${placement.nodes > 1 ? "_multinode" : ""}`,
    variables: torchrunVariables(context),
  };
}

function tuneCommand(command: readonly string[], context: CommandContext): string[] {
  const { args, recipe = "", configSuffix = "" } = context.launcher;
  const [program = "", verb, ...rest] = command;
  if (programOf(command) !== "tune" || verb !== "run") {
    throw new AllotError("usage", "--framework torchtune runs tune run", {
      hint: "write -- tune run --config llama3_2/1B",
    });
  }
  // With a recipe of the user's own, the config is the user's own too.
  if (!rest[0]?.startsWith("--config")) return [program, verb, ...args, ...rest];
  const [name = "", ...overrides] = rest[0].includes("=")
    ? [rest[0].slice("--config=".length), ...rest.slice(1)]
    : rest.slice(1);
  const config = /\.ya?ml$/.test(name) || name.endsWith(configSuffix) ? name : name + configSuffix;
  return [program, verb, ...args, recipe, "--config", config, ...overrides];
}
