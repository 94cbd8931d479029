import { divide, rangesOf, shareOf } from "../../units/numbers.js";
import type { Part } from "../record/format.js";

/**
 * Splits a sweep into what the scheduler takes in one call: items with one request, and no more than its limit.
 * `groups` are the items of each request, and `limits` the largest array of each.
 */
export function partsOf(
  groups: readonly number[][],
  limits: readonly number[],
  maxRunning: number | null,
): Part[] {
  const pieces = groups.flatMap((items, request) => {
    let from = 0;
    // Even pieces, so that their shares of the cap are used to the end.
    return divide(items.length, Math.max(1, Math.ceil(items.length / (limits[request] ?? 1)))).map((size) => {
      from += size;
      return { request, items: items.slice(from - size, from) };
    });
  });
  // A scheduler caps each array by itself. So the cap is shared out among lanes, and a lane runs one part at a time.
  const lanes = Math.min(pieces.length, maxRunning ?? Infinity);
  return pieces.map(({ request, items }, at) => {
    const share = maxRunning === null ? Infinity : shareOf(maxRunning, lanes, at % lanes);
    return {
      request,
      items: rangesOf(items),
      // PBS takes no array of one.
      array: items.length > 1,
      maxRunning: share < items.length ? share : null,
      behind: at >= lanes ? at - lanes : null,
    };
  });
}

/** For a plain job, or with `indices` for a script's own array. */
export function onlyPart(indices: readonly number[] | undefined): Part {
  return {
    request: 0,
    items: rangesOf(indices ?? [0]),
    array: indices !== undefined,
    maxRunning: null,
    behind: null,
  };
}
