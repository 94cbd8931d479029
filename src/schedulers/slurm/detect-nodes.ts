// What only Slurm's controller knows of a job. No variable tells of any node but this one.

import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { parseHostList } from "../../units/host-list.js";
import { parseIdList } from "../../units/id-list.js";
import { MiB } from "../../units/memory.js";
import { sum } from "../../units/numbers.js";
import { cardsSharedIn } from "./gres.js";

/** What a job holds on one node. */
export interface Holding {
  cpus: number | undefined;
  memoryBytes: number;
  /** Cards that it holds whole, and cards of which it holds shards or an MPS share. */
  wholeGpus: number;
  sharedGpus: number;
  /** The node's indices of both. */
  gpuIds: string[];
}

/** By host, or the reason why there is no answer. */
export function holdingsOf(host: Host, id: string): Map<string, Holding> | string {
  const answer = host.probe("scontrol", ["--details", "show", "job", id]);
  if (!answer.ok) return answer.reason;
  // For an array's last task, the id also names its siblings.
  const record = answer.stdout.split(/^(?=JobId=)/m).find((text) => text.startsWith(`JobId=${id} `));
  const lines = record?.matchAll(/^ +Nodes=(\S+) CPU_IDs=(\S*) Mem=(\d+) GRES=(.*)$/gm) ?? [];
  const holdings = new Map<string, Holding>();
  for (const [, list = "", cpuIds = "", mebibytes, gres = ""] of lines) {
    const holding = {
      cpus: parseIdList(cpuIds)?.length,
      memoryBytes: Number(mebibytes) * MiB,
      ...gpusIn(gres),
    };
    for (const name of parseHostList(list) ?? []) holdings.set(name, holding);
  }
  return holdings.size > 0 ? holdings : "scontrol lists no nodes";
}

function gpusIn(gres: string): Pick<Holding, "wholeGpus" | "sharedGpus" | "gpuIds"> {
  const whole = [...gres.matchAll(/(?:^|,)gpu:(?:[^,]*?:)??(\d+)(?:\(IDX:([^)]*)\)|\([^)]*\))?(?=,|$)/g)];
  const shared = cardsSharedIn(gres).flatMap(({ cards }) => cards);
  return {
    wholeGpus: sum(whole.map(([, amount]) => Number(amount))),
    sharedGpus: shared.length,
    gpuIds: [...whole.flatMap(([, , ids = ""]) => parseIdList(ids) ?? []), ...shared].map(String),
  };
}

/** The job's GPUs on each of its nodes. */
export function gpusByHost(host: Host, id: string): Map<string, number> | undefined {
  const holdings = holdingsOf(host, id);
  if (typeof holdings !== "string")
    return new Map([...holdings].map(([name, held]) => [name, held.wholeGpus + held.sharedGpus]));
  warn(host, `took every node to have this one's GPUs: ${holdings}`);
  return undefined;
}
