import { variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { onlineCpus } from "../../node/cpus.js";
import { parseWhole } from "../../units/numbers.js";
import type { GpuShare } from "../kit/detect.js";
import { configText } from "./config.js";
import { holdingsOf } from "./detect-nodes.js";

const COUNT = "SLURM_GPUS_ON_NODE";
/** A job with a whole node has at least this part of its CPUs: Slurm may count cores, not threads. */
const MOST = 0.5;

/** CUDA_VISIBLE_DEVICES leaks between nodes and jobs. These variables do not, and are absent for none. */
export function gpuShare(host: Host, idsName: string, id: string, node: string): GpuShare | undefined {
  const ids = host.env(idsName)?.split(",");
  if (host.env(COUNT) !== undefined) {
    const value = variable(host, COUNT, parseWhole);
    return value === undefined ? undefined : { value, source: COUNT, ids };
  }
  // The count came with 21.08.
  if (ids?.every((id) => /^\d+$/.test(id))) return { value: ids.length, source: idsName, ids };
  const share = sharedCard(host, id, node);
  if (share) return share;
  return { value: 0, source: `${COUNT} is not set` };
}

/** Where a cluster has both shards and MPS, 22.05 lets the plug-in of one unset the variables of the other. */
function sharedCard(host: Host, id: string, node: string): GpuShare | undefined {
  // Its shards are always of one card.
  if (host.env("SLURM_SHARDS_ON_NODE"))
    return { value: 1, source: "SLURM_SHARDS_ON_NODE", ids: host.env("GPU_DEVICE_ORDINAL")?.split(",") };
  // This one may as well be the user's.
  const holdings = host.env("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") ? holdingsOf(host, id) : "";
  const held = typeof holdings === "string" ? undefined : holdings.get(node);
  return held?.sharedGpus
    ? { value: held.sharedGpus, source: "scontrol show job", ids: held.gpuIds }
    : undefined;
}

/**
 * Whether Slurm does not hand out this node's GPUs, as at sites that give out whole nodes. The variables are
 * then those of a job that asked for none. `cpus` are the job's on this node.
 */
export function leavesGpusAlone(host: Host, node: string, cpus: number | undefined): boolean {
  if (host.env("SLURM_JOB_GPUS")) return false;
  const part = (cpus ?? 0) / onlineCpus(host).ids.length;
  const knowsGpus = configKnowsGpus(host);
  if (knowsGpus === false) {
    if (part < MOST) warn(host, "Slurm does not hand out GPUs here, so other jobs may be using these");
    return true;
  }
  // A part of a node with no GPU asked for is the usual case, and is not worth a call to the controller.
  if (part < (knowsGpus ? 1 : MOST)) return false;
  const answer = host.probe("scontrol", ["--oneliner", "show", "node", node]);
  if (answer.ok) return / Gres=/.test(answer.stdout) && !/ Gres=(\S*,)?gpu\b/.test(answer.stdout);
  if (!answer.missing)
    warn(host, `took this job to have asked for none of the node's GPUs: ${answer.reason}`);
  return false;
}

/** `undefined` if slurm.conf cannot be read. */
function configKnowsGpus(host: Host): boolean | undefined {
  const text = configText(host);
  return text === undefined ? undefined : /^[^#\n]*\bGresTypes\s*=[^#\n]*\bgpu\b/im.test(text);
}
