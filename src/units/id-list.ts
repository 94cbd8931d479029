/** Far above any real machine; it keeps a damaged list from filling memory. */
const MAX_ID = 65_535;

/** The kernel's list format, "0-3,8", as sorted ids. `undefined` if it is malformed. */
export function parseIdList(text: string): number[] | undefined {
  if (text.trim() === "") return [];
  const ranges: [number, number][] = [];
  for (const part of text.trim().split(",")) {
    const match = /^(\d+)(?:-(\d+))?$/.exec(part);
    const [first, last] = [Number(match?.[1]), Number(match?.[2] ?? match?.[1])];
    if (!(first <= last && last <= MAX_ID)) return undefined;
    ranges.push([first, last]);
  }
  const ids: number[] = [];
  let next = 0;
  for (const [first, last] of ranges.sort((a, b) => a[0] - b[0])) {
    for (next = Math.max(next, first); next <= last; next++) ids.push(next);
  }
  return ids;
}

export function formatIdList(ids: readonly number[]): string {
  const sorted = [...new Set(ids)].sort((a, b) => a - b);
  const parts: string[] = [];
  let first: number | undefined;
  sorted.forEach((id, index) => {
    first ??= id;
    if (sorted[index + 1] === id + 1) return;
    parts.push(first === id ? `${id}` : `${first}-${id}`);
    first = undefined;
  });
  return parts.join(",");
}
