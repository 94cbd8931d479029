import { sum } from "../../units/numbers.js";
import type { Scheduler } from "../../units/scheduler.js";
import type { Allocation } from "../kit/detect.js";

/** The words that come before a command to run it once on one of the job's hosts. */
export type RemoteShell = (host: string, allocation: Allocation) => string[];

/** Slurm is not here: srun starts each task itself. HTCondor and Kubernetes start a job's nodes themselves. */
export const REMOTE_SHELLS: Partial<Record<Scheduler, RemoteShell>> = {
  gridengine: (host) => ["qrsh", "-inherit", "-nostdin", "-noshell", host],
  // pbsdsh names a host by its first line in the node file.
  pbs: (host, { hosts = [], cpusPerNode = [], cpusPerTask = 1 }) => [
    "pbsdsh",
    "-n",
    `${sum(cpusPerNode.slice(0, hosts.indexOf(host))) / cpusPerTask}`,
  ],
  lsf: (host) => ["blaunch", "-n", host],
  flux: (host) => ["flux", "run", "--nodes=1", "--exclusive", `--requires=host:${host}`],
};
