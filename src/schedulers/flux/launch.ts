import type { Launching } from "../kit/launch.js";

export const fluxLaunching: Launching = {
  launchers: [{ name: "flux", countFlag: /^(?:-n(\d+)?|--ntasks(?:=(.*))?)$/ }],
  remoteShell: {
    program: "flux",
    args: (host) => ["run", "--nodes=1", "--exclusive", `--requires=host:${host}`],
    nodeVariables: /^FLUX_/,
  },
};
