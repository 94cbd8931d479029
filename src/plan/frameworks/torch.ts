import type { Framework, Site } from "./framework.js";

export const torch: Framework = {
  usesGpus: true,
  needsCardEach: true,
  showsAllGpus: true,
  tasksPerNode: ({ gpus, cpus }, { cpusPerTask = 1 }) => gpus || Math.max(1, Math.floor(cpus / cpusPerTask)),
  meeting: [
    { host: "MASTER_ADDR", port: "MASTER_PORT" },
    { host: "PET_MASTER_ADDR", port: "PET_MASTER_PORT" },
  ],
  variables: (seat, { headHost, port }) => ({
    RANK: `${seat.rank}`,
    // Programs pick their card by this.
    LOCAL_RANK: `${seat.isolated ? 0 : seat.localRank}`,
    WORLD_SIZE: `${seat.worldSize}`,
    LOCAL_WORLD_SIZE: `${seat.localWorldSize}`,
    GROUP_RANK: `${seat.nodeRank}`,
    MASTER_ADDR: headHost,
    MASTER_PORT: `${port}`,
  }),
  launcher: (site) =>
    site.starter?.kind === "torchrun"
      ? { perNode: true, args: [], variables: torchrunVariables(site) }
      : undefined,
};

/** torchrun reads each of its flags from a PET_ variable too. */
export function torchrunVariables({ seat, layout }: Site): Record<string, string> {
  return {
    PET_NNODES: `${seat.nodes}`,
    PET_NPROC_PER_NODE: `${seat.localWorldSize}`,
    PET_NODE_RANK: `${seat.nodeRank}`,
    PET_MASTER_ADDR: layout.headHost,
    PET_MASTER_PORT: `${layout.port}`,
  };
}
