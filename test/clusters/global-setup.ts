import { spawnSync } from "node:child_process";
import { script } from "./support.js";

const NAMES = [
  "tools",
  "slurm",
  "slurm-accounting",
  "gridengine",
  "htcondor",
  "kubernetes",
  "kubernetes-node",
];

/** Starts every real scheduler, and stops those that were not already running. */
export default function setup() {
  const started: string[] = [];
  const stop = () => {
    for (const name of started) spawnSync(script(name), ["down"], { stdio: "inherit" });
  };
  for (const name of NAMES) {
    const { status, stderr } = spawnSync(script(name), ["up"], { encoding: "utf8" });
    process.stderr.write(stderr ?? "");
    if (status !== 0) {
      stop();
      throw new Error(`${name} did not start`);
    }
    if (!stderr.includes("already up")) started.push(name);
  }
  return stop;
}
