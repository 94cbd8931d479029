// Flux's own account of resources, "R": its RFC 20.

import { parseHostList } from "../../units/host-list.js";
import { parseIdList } from "../../units/id-list.js";

/** What a set has of one broker's node. */
export interface RankResources {
  rank: number;
  host: string;
  cores: number;
  gpuIds: number[];
  properties: string[];
}

export interface ResourceSet {
  /** In the order of their ranks. */
  ranks: RankResources[];
  /** Seconds since 1970. */
  expiration: number | undefined;
}

interface Execution {
  R_lite: { rank: string; children: { core?: string; gpu?: string } }[];
  nodelist: string[];
  properties?: Record<string, string>;
  expiration?: number;
}

/** `undefined` if it is malformed. */
export function parseResourceSet(text: string): ResourceSet | undefined {
  try {
    return resourceSetOf(JSON.parse(text).execution);
  } catch {
    return undefined;
  }
}

function resourceSetOf({
  R_lite,
  nodelist,
  properties = {},
  expiration,
}: Execution): ResourceSet | undefined {
  const hosts = nodelist.flatMap((list) => parseHostList(list) ?? []);
  const holders = Object.entries(properties).map(([name, ranks]) => ({ name, ranks: new Set(idsIn(ranks)) }));
  const ranks = R_lite.flatMap(({ rank: list, children }) => {
    const [cores, gpuIds] = [idsIn(children.core).length, idsIn(children.gpu)];
    return idsIn(list).map((rank) => ({ rank, cores, gpuIds }));
  })
    .sort((a, b) => a.rank - b.rank)
    .map((each, place) => ({
      ...each,
      host: hosts[place] ?? "",
      properties: holders.filter((holder) => holder.ranks.has(each.rank)).map(({ name }) => name),
    }));
  return ranks.length === hosts.length ? { ranks, expiration: expiration || undefined } : undefined;
}

function idsIn(list = ""): number[] {
  const ids = parseIdList(list.replace(/^\[|\]$/g, ""));
  if (!ids) throw new SyntaxError(list);
  return ids;
}
