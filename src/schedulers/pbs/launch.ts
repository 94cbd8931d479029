import { sum } from "../../units/numbers.js";
import type { Launching } from "../kit/launch.js";

export const pbsLaunching: Launching = {
  launchers: [{ name: "pbsdsh" }],
  remoteShell: {
    program: "pbsdsh",
    // It names a host by its first line in the node file.
    args: (host, { hosts = [], cpusPerNode = [], cpusPerTask = 1 }) => [
      "-n",
      `${sum(cpusPerNode.slice(0, hosts.indexOf(host))) / cpusPerTask}`,
    ],
    nodeVariables: /^(PBS_|NCPUS$)/,
  },
};
