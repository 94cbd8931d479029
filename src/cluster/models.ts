import { type NodeState, once } from "../schedulers/kit/inventory.js";
import { namesModel } from "../units/gpu-model.js";

/** Cards of one model on a node. */
export interface Match {
  /** What the scheduler calls them. */
  name: string;
  count: number;
  /** Whether the name is one of the node's features, and not its cards' own. */
  feature: boolean;
}

/** Finds a model on nodes: in their cards' names, or where those have none, among the nodes' features. */
export function modelFinder(typed: string): (node: NodeState) => Match[] {
  const isNamed = once((model) => namesModel(typed, model));
  return ({ gpus, features }) =>
    (gpus ?? []).flatMap(({ vendor, model, count }): Match[] => {
      if (model !== null)
        return isNamed(`${vendor ?? ""} ${model}`) ? [{ name: model, count, feature: false }] : [];
      const name = features.find(isNamed);
      return name ? [{ name, count, feature: true }] : [];
    });
}

/** "it has a100, v100", for a message about a model that is not there. */
export function modelsIn(nodes: readonly NodeState[]): string {
  const models = new Set<string | null>();
  for (const { gpus } of nodes) for (const { model } of gpus ?? []) models.add(model);
  const named = [...models].filter((model) => model !== null).sort();
  if (models.has(null)) named.push("GPUs whose model the scheduler does not tell");
  return `it has ${named.join(", ") || "no GPUs"}`;
}
