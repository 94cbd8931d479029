import { openHost } from "../host/host.js";
import type { Host } from "../host/types.js";
import type { Env } from "../units/env.js";
import { type Cloud, findCloud } from "./cloud.js";
import { hostname, installedMemory, onlineCpus, topology } from "./cpus.js";
import type { Gpu } from "./gpu.js";
import { surveyAll } from "./vendors.js";

/** What is installed in this machine. What cannot be told is `null`, with the reason in `warnings`. */
export interface NodeInfo {
  host: string;
  /** Online hardware threads. */
  cpus: number;
  cores: number | null;
  sockets: number | null;
  numaNodes: number | null;
  memoryBytes: number;
  /** `null` if there are cards that cannot be counted. */
  gpus: number | null;
  cards: Gpu[];
  cloud: Cloud | null;
  warnings: string[];
}

/**
 * What is installed, whatever the job holds. To size work, use `getJob`.
 *
 * @example
 * for (const card of getNode().cards) console.log(card.model, card.uuid);
 */
export function getNode(options: { env?: Env } = {}): NodeInfo {
  return detectNode(openHost(options.env));
}

export function detectNode(host: Host): NodeInfo {
  const { ids } = onlineCpus(host);
  const { cpus, known, numaNodes } = topology(host, ids);
  const surveys = surveyAll(host, true);
  const cards = surveys.flatMap((survey) => survey.cards);
  return {
    host: hostname(host),
    cpus: ids.length,
    cores: known ? new Set(cpus.map(({ core }) => core)).size : null,
    sockets: known ? new Set(cpus.map(({ socket }) => socket)).size : null,
    numaNodes: numaNodes || null,
    memoryBytes: installedMemory(host).value,
    gpus: surveys.some(({ uncounted }) => uncounted) ? null : cards.length,
    cards,
    cloud: findCloud(host),
    warnings: host.warnings,
  };
}
