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
  variables: (placement, { headHost, port }) => ({
    RANK: `${placement.rank}`,
    // Programs pick their card by this.
    LOCAL_RANK: `${placement.isolated ? 0 : placement.localRank}`,
    WORLD_SIZE: `${placement.worldSize}`,
    LOCAL_WORLD_SIZE: `${placement.localWorldSize}`,
    GROUP_RANK: `${placement.nodeRank}`,
    MASTER_ADDR: headHost,
    MASTER_PORT: `${port}`,
  }),
  launcher: (context) =>
    context.ownLauncher?.name === "torchrun"
      ? { perNode: true, args: [], variables: torchrunVariables(context) }
      : undefined,
  // Started once on each of several nodes, torchrun has to be told about the others.
  impliedBy: ({ name }, nodes) => name === "torchrun" && nodes > 1,
};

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
