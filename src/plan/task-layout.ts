import type { NodeShare } from "../job/nodes.js";

export interface NodeLayout extends NodeShare {
  tasks: number;
}

/** How many tasks go where. It is all that nodes need in order to agree; each works out the rest itself. */
export interface TaskLayout {
  /** Only those with tasks. */
  nodes: NodeLayout[];
  cpusPerTask: number | null;
  /** False where the plan leaves the GPU masks alone. */
  handsOutGpus: boolean;
  /** Where a lone task has only its cards' share: the CPUs that it would have had without. */
  unsharedCpus?: number | undefined;
  headHost: string;
  port: number;
}
