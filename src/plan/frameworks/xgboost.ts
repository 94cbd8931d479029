import type { Framework } from "./framework.js";

export const xgboost: Framework = {
  usesGpus: true,
  needsCardEach: true,
  // On CPUs one worker's threads fill a node.
  ignoresJobTasks: true,
  tasksPerNode: ({ gpus }) => gpus || 1,
  rendezvous: [{ host: "DMLC_TRACKER_URI", port: "DMLC_TRACKER_PORT" }],
  variables: (placement, { headHost, port }) => ({
    DMLC_NUM_WORKER: `${placement.worldSize}`,
    DMLC_TASK_ID: `${placement.rank}`,
    DMLC_TRACKER_URI: headHost,
    DMLC_TRACKER_PORT: `${port}`,
  }),
};
