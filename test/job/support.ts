import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { getJob } from "../../src/index.js";
import { ROOT } from "../support/allot.js";
import { machine } from "../support/machine.js";

const CASES = join(ROOT, "test/cases");

/** The entries of every `test/cases/detect*.json`. */
export const DETECT_CASES = readdirSync(CASES)
  .filter((name) => /^detect.*\.json$/.test(name))
  .sort()
  .flatMap((name) => JSON.parse(readFileSync(join(CASES, name), "utf8")));

/** The job on a made-up machine, under these variables. */
export const jobOn = (hardware, env = {}) => getJob({ env: { ...machine(hardware), ...env } });

export const affinity = (list) => ({ "/proc/self/status": `Cpus_allowed_list:\t${list}\n` });

export const cgroup2 = (files, path = "/") => ({
  "/proc/self/cgroup": `0::${path}\n`,
  "/proc/self/mountinfo": "30 22 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
  ...Object.fromEntries(Object.entries(files).map(([name, text]) => [`/sys/fs/cgroup/${name}`, text])),
});

/** A Slurm batch script on the first of its nodes. */
export const batch = ({ nodes = 1, cpus = 8, gpus = 0, ...more } = {}) => ({
  SLURM_JOB_ID: "76",
  SLURM_JOB_NODELIST: `node[1-${nodes}]`,
  SLURM_JOB_CPUS_PER_NODE: `${cpus}(x${nodes})`,
  SLURM_CPUS_ON_NODE: `${cpus}`,
  SLURMD_NODENAME: "node1",
  SLURM_PROCID: "0",
  ...(gpus && { SLURM_GPUS_ON_NODE: `${gpus}`, CUDA_VISIBLE_DEVICES: `${[...Array(gpus).keys()]}` }),
  ...more,
});

/** One of `tasks` that srun started on one node. */
export const step = (rank, tasks, job = {}) => ({
  ...batch(job),
  SLURM_STEP_ID: "0",
  SLURM_STEP_NODELIST: "node1",
  SLURM_STEP_NUM_TASKS: `${tasks}`,
  SLURM_STEP_TASKS_PER_NODE: `${tasks}`,
  SLURM_NODEID: "0",
  SLURM_PROCID: `${rank}`,
  SLURM_LOCALID: `${rank}`,
});

export const openMpi = (rank, size) => ({
  OMPI_COMM_WORLD_RANK: `${rank}`,
  OMPI_COMM_WORLD_SIZE: `${size}`,
  OMPI_COMM_WORLD_LOCAL_RANK: `${rank}`,
  OMPI_COMM_WORLD_LOCAL_SIZE: `${size}`,
});

export const torchrun = (rank, size) => ({
  RANK: `${rank}`,
  LOCAL_RANK: `${rank}`,
  WORLD_SIZE: `${size}`,
  LOCAL_WORLD_SIZE: `${size}`,
  TORCHELASTIC_RUN_ID: "none",
});

export function amdCards(amount) {
  const files = { "/dev/kfd": "", "/sys/class/kfd/kfd/topology/nodes/0/properties": "simd_count 0\n" };
  for (let card = 0; card < amount; card++) {
    const node = `/sys/class/kfd/kfd/topology/nodes/${card + 8}`;
    files[`${node}/properties`] =
      `simd_count 440\ndrm_render_minor ${128 + card}\nunique_id ${0xabc0 + card}\nlocation_id ${(card + 1) << 8}\ndomain 0\n`;
    files[`${node}/mem_banks/0/properties`] = "size_in_bytes 68702699520\n";
    files[`/dev/dri/renderD${128 + card}`] = "";
  }
  return files;
}
