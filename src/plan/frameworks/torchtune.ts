import { AllotError } from "../../errors.js";
import type { Framework, LauncherContext, LauncherPart } from "./framework.js";
import { torch, torchrunVariables } from "./torch.js";

export const torchtune: Framework = { ...torch, launcher };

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
