// Pods of Kubeflow's TrainJob and PyTorchJob, which are told of each other in their framework's variables.
// It follows the source of Kubeflow Trainer 2.3 and the Training Operator 1.9.

import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { MAX_HOSTS } from "../../units/host-list.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import type { Allocation, Operator } from "../kit/detect.js";

/** They count pods, or leave the count to torchrun. A plan sets them anew for its tasks. */
const PER_POD = [
  "RANK",
  "WORLD_SIZE",
  "PET_NNODES",
  "PET_NPROC_PER_NODE",
  "PET_NODE_RANK",
  "JAX_NUM_PROCESSES",
  "JAX_PROCESS_ID",
];

const MASTER = /^(.+)-master-0$/;

/** What a pod is told. */
interface Peers {
  nodes: number | undefined;
  index: number | undefined;
  head: string | undefined;
  port: string | undefined;
}

/** An Indexed Job's pod: its host name less its index, and the subdomain in which its peers are found. */
export interface IndexedPod {
  stem: string | undefined;
  subdomain(): string | undefined;
}

/** `undefined` where no operator made this pod. For a pod that is alone it gives only `operator`. */
export function operatorJob(host: Host, pod: IndexedPod): Allocation | undefined {
  const peers = ofTorchrun(host) ?? ofOldPyTorchJob(host) ?? ofJax(host, pod);
  if (!peers) return undefined;
  const { nodes, index, head } = peers;
  const port = parsePositive(peers.port ?? "");
  const operator: Operator = {
    variables: PER_POD,
    workersPerNode: parsePositive(host.env("PET_NPROC_PER_NODE") ?? ""),
    port: port && port < 65_536 ? port : undefined,
  };
  if (nodes === 1) return { operator };
  if (!nodes || nodes > MAX_HOSTS || index === undefined || index >= nodes || !(head ?? pod.stem)) {
    const unplaced =
      "this pod is one of several, but its variables do not give their number, its place and the first's name";
    warn(host, `${unplaced}; took it to be alone`);
    return { operator: { variables: [], unplaced } };
  }
  const name = MASTER.exec(head ?? "")?.[1] ?? pod.stem ?? head;
  const hosts = hostsOf(nodes, head, pod);
  return { id: name, name, hosts, host: hosts[index], operator };
}

function ofTorchrun(host: Host): Peers | undefined {
  const count = host.env("PET_NNODES");
  if (count === undefined) return undefined;
  // An elastic job has a range, and its pods learn their places only when they meet.
  const [least = "", most = least] = count.split(":");
  return {
    nodes: least === most ? parsePositive(least) : undefined,
    index: parseWhole(host.env("PET_NODE_RANK") ?? ""),
    head: host.env("PET_MASTER_ADDR") || undefined,
    port: host.env("PET_MASTER_PORT"),
  };
}

/** It has only torch's own variables. Inside a task those count tasks, and two more are set. */
function ofOldPyTorchJob(host: Host): Peers | undefined {
  const head = host.env("MASTER_ADDR") ?? "";
  const world = MASTER.test(head) ? parsePositive(host.env("WORLD_SIZE") ?? "") : undefined;
  if (world === undefined) return undefined;
  return {
    nodes: Math.ceil(world / (parsePositive(host.env("LOCAL_WORLD_SIZE") ?? "") ?? 1)),
    index: parseWhole(host.env("GROUP_RANK") ?? host.env("RANK") ?? ""),
    head,
    port: host.env("MASTER_PORT"),
  };
}

function ofJax(host: Host, { stem }: IndexedPod): Peers | undefined {
  const [head, port] = host.env("JAX_COORDINATOR_ADDRESS")?.split(":") ?? [];
  if (!stem || !head?.startsWith(`${stem}-0.`)) return undefined;
  const world = parsePositive(host.env("JAX_NUM_PROCESSES") ?? "");
  return {
    nodes: world && Math.ceil(world / (parsePositive(host.env("ALLOT_LOCAL_WORLD_SIZE") ?? "") ?? 1)),
    index: parseWhole(host.env("JOB_COMPLETION_INDEX") ?? ""),
    head,
    port,
  };
}

function hostsOf(nodes: number, head: string | undefined, pod: IndexedPod): string[] {
  const master = MASTER.exec(head ?? "")?.[1];
  const subdomain = head === undefined ? pod.subdomain() : undefined;
  const first = head ?? `${pod.stem}-0${subdomain ? `.${subdomain}` : ""}`;
  const [, stem, domain = ""] = /^([^.]+)-0(\..*)?$/.exec(first) ?? [];
  return Array.from({ length: nodes }, (_, at) => {
    if (at === 0) return first;
    if (master) return `${master}-worker-${at - 1}`;
    return stem ? `${stem}-${at}${domain}` : `node-${at}`;
  });
}
