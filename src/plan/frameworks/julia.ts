import { parseThreads } from "../threads.js";
import type { Framework } from "./framework.js";

/** The tasks are the workers that a driver starts with `addprocs`. */
export const julia: Framework = {
  usesGpus: false,
  // One worker for each CPU, as Julia does itself, unless workers are to have threads.
  tasksPerNode({ cpus }, { threads, cpusPerTask }) {
    const mode = parseThreads(threads);
    const each =
      cpusPerTask ??
      (typeof mode === "object" ? mode.language * mode.native : mode === "language" ? cpus : 1);
    return Math.max(1, Math.floor(cpus / each));
  },
  launcher: ({ placement, worldSize }) => ({
    perNode: false,
    args: [],
    // A bare addprocs() starts JULIA_CPU_THREADS workers.
    variables: { ALLOT_WORKERS: `${worldSize}`, JULIA_CPU_THREADS: `${placement.localWorldSize}` },
  }),
};
