import type { Launching } from "../kit/launch.js";

export const gridengineLaunching: Launching = {
  launchers: [],
  remoteShell: {
    program: "qrsh",
    args: (host) => ["-inherit", "-nostdin", "-noshell", host],
    nodeVariables: /^(SGE_|QRSH_|PE_HOSTFILE$)/,
  },
};
