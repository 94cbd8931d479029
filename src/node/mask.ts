import { warn } from "../host/host.js";
import type { Host } from "../host/types.js";
import { quoted } from "../units/words.js";
import type { Device } from "./gpu.js";

/** What schedulers write to mean "no GPU". */
const NONE = ["", "-1", "NoDevFiles", "10000"];

/**
 * A visibility variable, read as GPU runtimes read it: the list stops at the first entry that
 * names nothing, and a repeated entry voids all of it. `undefined` if it is unset.
 */
export function applyMask(
  host: Host,
  source: string,
  resolve: (entry: string, first: string) => Device[] | undefined,
): { source: string; devices: Device[] } | undefined {
  const text = host.env(source);
  if (text === undefined) return undefined;
  const entries = text.split(",").map((entry) => entry.trim());
  const devices: Device[] = [];
  for (const entry of entries) {
    const named = resolve(entry, entries[0] ?? "");
    if (!named) {
      const meant =
        devices.length === 0
          ? NONE.includes(text.trim())
          : entry === "" && entries.length === devices.length + 1;
      if (!meant)
        warn(host, `${source} ends at ${quoted(entry)}, which names no GPU that can be opened here`);
      break;
    }
    if (named.some(({ key }) => devices.some((device) => device.key === key))) {
      warn(host, `${source} names ${quoted(entry)} twice, which hides every GPU`);
      return { source, devices: [] };
    }
    devices.push(...named);
  }
  return { source, devices };
}

/** Runtimes read an index with strtoul, so "1x" is 1. */
export function indexIn(entry: string): number | undefined {
  const digits = /^\+?(\d+)/.exec(entry)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** The one item whose UUID starts with `prefix`. */
export function byUuid<T>(
  items: readonly T[],
  prefix: string,
  uuid: (item: T) => string | null | undefined,
): T | undefined {
  const found = items.filter((item) => uuid(item)?.toLowerCase().startsWith(prefix.toLowerCase()));
  return found.length === 1 && prefix.length > "GPU-".length ? found[0] : undefined;
}
