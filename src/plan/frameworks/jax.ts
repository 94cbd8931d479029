import type { Framework } from "./framework.js";

export const jax: Framework = {
  usesGpus: true,
  needsCardEach: true,
  showsAllGpus: true,
  tasksPerNode: () => 1,
  variables: (placement, { headHost, port }) => ({
    JAX_COORDINATOR_ADDRESS: `${headHost}:${port}`,
    JAX_NUM_PROCESSES: `${placement.worldSize}`,
    JAX_PROCESS_ID: `${placement.rank}`,
    ...(placement.gpuPlaces.length > 0 && { JAX_LOCAL_DEVICE_IDS: placement.gpuPlaces.join(",") }),
  }),
};
