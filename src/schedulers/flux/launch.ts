import { readFileSync } from "node:fs";
import { AllotError } from "../../errors.js";
import type { Launching } from "../kit/launch.js";

export const fluxLaunching: Launching = {
  launchers: [{ name: "flux", countFlag: /^(?:-n(\d+)?|--ntasks(?:=(.*))?)$/ }],
  remoteShell: {
    program: "flux",
    // `flux run` would wait for whatever else the job runs on that node.
    args: (host, { numberedHosts = [] }) => ["exec", "--noinput", `--rank=${numberedHosts.indexOf(host)}`],
    nodeVariables: /^FLUX_/,
    // The job's broker on each node was started with that node's GPU mask.
    nodeEnv(host) {
      const pid = host.probe("flux", ["getattr", "broker.pid"]);
      if (!pid.ok) throw new AllotError("scheduler", `this node's GPUs are unknown: ${pid.reason}`);
      const entries = readFileSync(`/proc/${pid.stdout.trim()}/environ`, "utf8").split("\0");
      // Its own FLUX_ variables are those of the instance round it.
      const kept = entries.filter((entry) => entry && !entry.startsWith("FLUX_"));
      return Object.fromEntries(kept.map((entry) => entry.split(/=(.*)/s, 2)));
    },
  },
};
