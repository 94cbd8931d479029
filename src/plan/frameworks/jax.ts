import type { Framework } from "./framework.js";

export const jax: Framework = {
  usesGpus: true,
  needsCardEach: true,
  showsAllGpus: true,
  tasksPerNode: () => 1,
  variables: (seat, { headHost, port }) => ({
    JAX_COORDINATOR_ADDRESS: `${headHost}:${port}`,
    JAX_NUM_PROCESSES: `${seat.worldSize}`,
    JAX_PROCESS_ID: `${seat.rank}`,
    ...(seat.gpuPlaces.length > 0 && { JAX_LOCAL_DEVICE_IDS: seat.gpuPlaces.join(",") }),
  }),
};
