import type { Launching } from "../kit/launch.js";

export const lsfLaunching: Launching = {
  launchers: [{ name: "blaunch" }, { name: "jsrun" }],
  remoteShell: { program: "blaunch", args: (host) => ["-n", host], nodeVariables: /^(LSB_|LSF_|__LSF)/ },
};
