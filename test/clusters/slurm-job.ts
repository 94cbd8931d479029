import { readFileSync, writeFileSync } from "node:fs";
import { ALLOT, exec, scratch } from "../support/allot.js";
import { clusterEnv } from "./support.js";

export const slurmEnv = () => ({ ...clusterEnv("slurm", "tools"), ALLOT, GLOO_SOCKET_IFNAME: "lo" });

/** Runs a batch script to its end. `$ALLOT` is the command. */
export async function sbatch(options, script, env = slurmEnv()) {
  const cwd = scratch();
  writeFileSync(`${cwd}/job.sh`, `#!/bin/bash\n${script}\n`);
  const args = ["--wait", "--time=3", "--output=out", "--error=err", ...options.split(" "), "job.sh"];
  const { status, stderr } = await exec("sbatch", args, { cwd, env });
  if (stderr) throw new Error(stderr);
  return { status, stdout: readFileSync(`${cwd}/out`, "utf8"), stderr: readFileSync(`${cwd}/err`, "utf8") };
}

export const sorted = (text) => text.split("\n").filter(Boolean).sort();
