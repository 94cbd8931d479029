import type { Framework } from "./framework.js";

export const mpi: Framework = {
  usesGpus: true,
  tasksPerNode: ({ gpus }) => gpus || 1,
  launcher: ({ layout, worldSize }) => ({
    perNode: false,
    // Open MPI would bind each rank to one core, whatever its thread budget. MPICH takes the same words.
    args: ["-n", `${worldSize}`, "-bind-to", "none"],
    hostfile: layout.nodes.map(({ host, tasks }) => `${host} slots=${tasks}\n`).join(""),
  }),
};
