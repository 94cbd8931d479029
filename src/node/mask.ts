import { warn } from "../host/host.js";
import type { Host } from "../host/types.js";
import { quoted } from "../units/words.js";
import type { Device } from "./gpu.js";

/** What schedulers write to mean "no GPU". */
const NONE = ["", "-1", "NoDevFiles", "10000"];

/** How one runtime reads its visibility variable. */
export interface MaskRules {
  /** At an entry that names nothing. */
  unknown: "stop" | "skip";
  /** At an entry that names a device again. */
  repeat: "stop" | "skip" | "hide-all";
}

/** `undefined` if the variable is unset. `resolve` is given each entry, and the first. */
export function applyMask(
  host: Host,
  source: string,
  rules: MaskRules,
  resolve: (entry: string, first: string) => Device[] | undefined,
): { source: string; devices: Device[] } | undefined {
  const text = host.env(source);
  if (text === undefined) return undefined;
  const devices: Device[] = [];
  if (NONE.includes(text.trim())) return { source, devices };
  const entries = text.replace(/,\s*$/, "").split(",");
  for (const entry of entries) {
    const named = resolve(entry, entries[0] ?? "");
    if (!named) {
      const effect = rules.unknown === "stop" ? "ends at" : "has";
      warn(host, `${source} ${effect} ${quoted(entry)}, which names no GPU that can be opened here`);
      if (rules.unknown === "stop") break;
    } else if (!named.some(({ key }) => devices.some((device) => device.key === key))) {
      devices.push(...named);
    } else if (rules.repeat === "hide-all") {
      warn(host, `${source} names ${quoted(entry)} twice, which hides every GPU`);
      return { source, devices: [] };
    } else if (rules.repeat === "stop") {
      warn(host, `${source} names ${quoted(entry)} twice, and ends there`);
      break;
    }
  }
  return { source, devices };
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
