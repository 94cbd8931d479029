import { pickVariables } from "../../units/env.js";
import { MiB, parseMemory } from "../../units/memory.js";
import { tryClient } from "../kit/client.js";
import { clockSeconds, lastValue } from "../kit/control-steps.js";
import { capIn, type Finisher, withArgs } from "../kit/finish.js";
import { releaseJob, updateWaiting } from "./control-clients.js";

const LIMIT_CALL_SECONDS = 5;

export const slurmFinisher: Finisher = {
  warns: { whom: "script", earlyBySeconds: 60 },
  async limitSeconds(env) {
    const args = ["-h", "-j", `${env.SLURM_JOB_ID}`, "-O", "JobID:|,TimeLimit:"];
    const own = pickVariables(env, (name) => !name.startsWith("SQUEUE_"));
    const { stdout } = await tryClient("squeue", args, { env: own, mostSeconds: LIMIT_CALL_SECONDS });
    // The last element of an array has the array's own number, which lists them all.
    const line = stdout.split("\n").find((each) => each.startsWith(`${env.SLURM_JOB_ID}|`));
    return clockSeconds(line?.split("|")[1]);
  },
  beside: (hosts, env) => ({
    words: [
      ...["srun", "--overlap", `--nodelist=${hosts.join()}`, `--nodes=${hosts.length}`],
      ...[`--ntasks=${hosts.length}`, "--ntasks-per-node=1", "--cpus-per-task=1", "--mem=0", "--gres=none"],
    ],
    // srun takes the rest for its own options.
    env: pickVariables(env, (name) => !/^(SLURM|SRUN)_/.test(name) || /^SLURM_(CONF|JOB_ID$)/.test(name)),
  }),

  firstOnly: /^(array|a|hold|H|begin|b|dependency|d|kill-on-invalid-dep)$/,
  arrayCap: (extras) => capIn(lastValue(extras, "array", "a")),
  arrayVariables: { all: /^SLURM_ARRAY_/, index: ["SLURM_ARRAY_TASK_ID"] },
  placeOptions: /^(clusters|M|reservation|wckey)$/,

  hold: {
    add: (rendering) => withArgs(rendering, "--hold"),
    release: ({ id }, site) => releaseJob(site, id),
  },
  avoiding(rendering, nodes) {
    // A later --exclude replaces the request's own.
    const own = (rendering.args ?? []).flatMap((arg) => /^--exclude=(.*)/.exec(arg)?.[1] ?? []);
    return withArgs(rendering, `--exclude=${[...own, ...nodes].join()}`);
  },
  resize(id, { memory, memoryPerCpu = "0" }, site) {
    const mebibytes = Math.ceil(parseMemory(memory ?? memoryPerCpu) / MiB);
    return updateWaiting(site, id, `${memory ? "MinMemoryNode" : "MinMemoryCPU"}=${mebibytes}`);
  },
  failedNodeIn: (output) => [...output.matchAll(/error: Node failure on ([\w.-]+)/g)].at(-1)?.[1],
};
