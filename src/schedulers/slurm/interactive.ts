import type { Interactive } from "../kit/interactive.js";

/** sbatch's, which salloc refuses. A job with a terminal is never requeued. */
const BATCH_ONLY = /^--(no-)?requeue$/;

export const slurmInteractive: Interactive = {
  // As LaunchParameters=use_interactive_step: the step takes none of the job's CPUs, so that its tasks can start from it.
  call: ({ rendering, command }) => [
    "salloc",
    ...(rendering.args ?? []).filter((arg) => !BATCH_ONLY.test(arg)),
    ...["srun", "--interactive", "--preserve-env", "--pty", ...command],
  ],
};
