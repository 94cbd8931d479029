import { AllotError } from "../../errors.js";
import type { Launching } from "../kit/launch.js";

export const pbsLaunching: Launching = {
  launchers: [{ name: "pbsdsh" }],
  presetThreads: ["OMP_NUM_THREADS"],
  remoteShell: {
    program: "pbsdsh",
    // It names a host by a line of the node file.
    args(host, { numberedHosts = [] }) {
      if (numberedHosts.includes(host)) return ["-n", `${numberedHosts.indexOf(host)}`];
      throw new AllotError("unsupported", `pbsdsh cannot reach ${host}, which has no line in PBS_NODEFILE`, {
        hint: "ask for mpiprocs=1 or more in each chunk",
      });
    },
    nodeVariables: /^(PBS_|NCPUS$)/,
    losesOutput: true,
  },
};
