import { parsed, variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Bound } from "../../node/cpus.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import { type Allocation, bound, type Detector, namedFile, tally } from "../kit/detect.js";
import { askEndTime } from "./detect-time.js";

export const gridengineDetector: Detector = {
  // JOB_ID alone is a common name, and SGE_ROOT alone is any shell on the cluster.
  present: (host) =>
    Boolean(
      host.env("JOB_ID") && (host.env("SGE_JOB_SPOOL_DIR") || (host.env("SGE_ROOT") && host.env("NSLOTS"))),
    ),
  detect,
};

type Setting = (name: string) => string | undefined;

function detect(host: Host, hostname: string): Allocation {
  const spool = host.env("SGE_JOB_SPOOL_DIR");
  const config = spool && host.read(`${spool}/config`);
  const setting: Setting = (name) =>
    config ? new RegExp(`^${name}=(.*)$`, "m").exec(config)?.[1] : undefined;

  const entries = namedFile(host, "PE_HOSTFILE", ([name = "", slots = ""]) => {
    const count = parsePositive(slots);
    return count ? ([name, count] as const) : undefined;
  });
  const listed: Allocation = entries ? tally(host, hostname, "PE_HOSTFILE", entries) : {};
  const cpus = listed.cpus ?? slotsHere(host, setting);
  const granted = (host.env("SGE_HGR_gpu") ?? host.env("SGE_HGR_gpus"))?.trim().split(/\s+/);
  return {
    ...listed,
    id: host.env("JOB_ID"),
    name: host.env("JOB_NAME"),
    arrayIndex:
      host.env("SGE_TASK_ID") === "undefined" ? undefined : variable(host, "SGE_TASK_ID", parseWhole),
    cpus,
    askEndTime: () => askEndTime(host, setting("tmpdir")),
    memory: ["h_vmem", "h_rss"].flatMap((name) => memory(host, setting, name, cpus?.value ?? 1)),
    // A resource map lists the cards that were granted; a plain consumable gives a number such as 2.000000.
    gpus: granted?.every((id) => /^(gpu|cuda)?\d+$/i.test(id))
      ? { value: granted.length, source: "SGE_HGR_gpu", ids: granted.map((id) => id.replace(/^\D+/, "")) }
      : undefined,
  };
}

function slotsHere(host: Host, setting: Setting): Bound | undefined {
  const onHost = bound(parsePositive(setting("host_slots") ?? ""), "host_slots in $SGE_JOB_SPOOL_DIR/config");
  if ((variable(host, "NHOSTS", parsePositive) ?? 1) === 1) {
    return bound(variable(host, "NSLOTS", parsePositive), "NSLOTS") ?? onHost;
  }
  if (!onHost) warn(host, "NSLOTS spans several hosts, and nothing gives this host's part; passed over");
  return onHost;
}

/** A limit counts for each slot, unless its complex is consumed once for the job. */
function memory(host: Host, setting: Setting, name: string, slots: number): Bound[] {
  const text = setting(name);
  if (text === undefined || /^infinity$/i.test(text)) return [];
  const source = `${name} in $SGE_JOB_SPOOL_DIR/config`;
  const bytes = parsed(host, source, text, (size) => {
    const [, amount, unit = ""] = /^(\d+\.?\d*)([kmgtKMGT]?)$/.exec(size) ?? [];
    const power = unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0;
    return Number(amount) * (unit === unit.toLowerCase() ? 1000 : 1024) ** power || undefined;
  });
  const times = setting(`${name}_is_consumable_job`) === "1" ? 1 : slots;
  return bytes
    ? [{ value: Math.floor(bytes * times), source: times > 1 ? `${source} × ${times} slots` : source }]
    : [];
}
