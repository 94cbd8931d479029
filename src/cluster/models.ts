import { type NodeState, once } from "../schedulers/kit/inventory.js";

/** Cards of one model on a node. */
export interface Match {
  /** What the scheduler calls them. */
  name: string;
  count: number;
  /** Whether the name is one of the node's features, and not its cards' own. */
  feature: boolean;
}

/**
 * Finds a model on nodes by whole words, whatever their case and separators: `a100` is in
 * `NVIDIA-A100-SXM4-80GB` and `gtx480` in `GeForce GTX 480`, but `a10` is in neither.
 */
export function modelFinder(typed: string): (node: NodeState) => Match[] {
  const wanted = wordsOf(typed).join("");
  const names = once((model): boolean => {
    const words = wordsOf(model);
    return words.some((_, from) =>
      words.slice(from).some((_, more) => words.slice(from, from + more + 1).join("") === wanted),
    );
  });
  return ({ gpus, features }) =>
    (gpus ?? []).flatMap(({ model, count }) => {
      const name = model === null ? features.find(names) : names(model) && model;
      return name ? [{ name, count, feature: model === null }] : [];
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

function wordsOf(name: string): string[] {
  return name.toLowerCase().match(/[a-z\d]+/g) ?? [];
}
