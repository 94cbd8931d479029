import type { Launching } from "../kit/launch.js";

/** What HTCondor sets to the slot's CPUs, unless the user did. */
export const SLOT_VARIABLES = [
  "OMP_NUM_THREADS",
  "MKL_NUM_THREADS",
  "OPENBLAS_NUM_THREADS",
  "JULIA_NUM_THREADS",
  "NUMEXPR_NUM_THREADS",
  "GOMAXPROCS",
  "OMP_THREAD_LIMIT",
  "PYTHON_CPU_COUNT",
  "TF_NUM_THREADS",
  "ROOT_MAX_THREADS",
];

export const htcondorLaunching: Launching = { launchers: [], presetThreads: SLOT_VARIABLES };
