import { parseIdList } from "../../units/id-list.js";

/** The cards of one type that have shards or MPS shares in use. "" is no type. */
export interface SharedCards {
  type: string;
  /** The node's indices. */
  cards: number[];
}

/** From a list with `shard:a40:1(IDX:0)`, or in later versions `shard:a40:5(4/4,1/4,0/4,0/4)`. */
export function cardsSharedIn(gres: string): SharedCards[] {
  const entries = gres.matchAll(/(?:^|,)(?:shard|mps):(?:(\(null\)|[^,:()]+):)?\w+\(([^)]*)\)/g);
  return [...entries].map(([, type = "", detail = ""]) => ({
    type: type === "(null)" ? "" : type,
    cards: detail.startsWith("IDX:")
      ? (parseIdList(detail.slice("IDX:".length)) ?? [])
      : detail.split(",").flatMap((use, card) => (Number.parseInt(use, 10) > 0 ? [card] : [])),
  }));
}
