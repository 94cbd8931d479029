import { OWN_RUN_ID, RANK_VARIABLES } from "../../job/launchers.js";
import type { Inherited } from "../inherited-variables.js";
import type { Placement } from "../placement.js";
import type { Framework, LauncherContext } from "./framework.js";

export const torch: Framework = {
  usesGpus: true,
  needsCardEach: true,
  showsAllGpus: true,
  tasksPerNode: ({ gpus, cpus }, { cpusPerTask = 1 }) => gpus || Math.max(1, Math.floor(cpus / cpusPerTask)),
  rendezvous: [
    { host: "MASTER_ADDR", port: "MASTER_PORT" },
    { host: "PET_MASTER_ADDR", port: "PET_MASTER_PORT" },
  ],
  variables: (placement, { headHost, port }, inherited) => ({
    RANK: `${placement.rank}`,
    // Programs pick their card by this.
    LOCAL_RANK: `${placement.isolated ? 0 : placement.localRank}`,
    WORLD_SIZE: `${placement.worldSize}`,
    LOCAL_WORLD_SIZE: `${placement.localWorldSize}`,
    GROUP_RANK: `${placement.nodeRank}`,
    MASTER_ADDR: headHost,
    MASTER_PORT: `${port}`,
    ...(wouldMisleadLightning(placement, inherited) && { TORCHELASTIC_RUN_ID: OWN_RUN_ID }),
  }),
  launcher: (context) =>
    context.ownLauncher?.name === "torchrun"
      ? { perNode: true, args: [], variables: torchrunVariables(context) }
      : undefined,
  // Started once on each of several nodes, torchrun has to be told about the others.
  impliedBy: ({ name }, nodes) => name === "torchrun" && nodes > 1,
};

/**
 * Lightning prefers another launcher's ranks to torch's, unless torchrun seems to have started it.
 * Where they are right it is left with them, and so keeps its requeueing on Slurm.
 */
function wouldMisleadLightning({ rank, worldSize }: Placement, { chosen }: Inherited): boolean {
  const differ = ([ofRank, ofSize]: readonly [string, string]): boolean =>
    chosen(ofSize) !== undefined && (chosen(ofRank) !== `${rank}` || chosen(ofSize) !== `${worldSize}`);
  return chosen("TORCHELASTIC_RUN_ID") === undefined && RANK_VARIABLES.some(differ);
}

/** torchrun reads each of its flags from a PET_ variable too. */
export function torchrunVariables({ placement, layout }: LauncherContext): Record<string, string> {
  return {
    PET_NNODES: `${placement.nodes}`,
    PET_NPROC_PER_NODE: `${placement.localWorldSize}`,
    PET_NODE_RANK: `${placement.nodeRank}`,
    PET_MASTER_ADDR: layout.headHost,
    PET_MASTER_PORT: `${layout.port}`,
  };
}
