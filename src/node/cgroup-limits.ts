import { file } from "../host/host.js";
import type { Host } from "../host/types.js";
import { parseIdList } from "../units/id-list.js";
import { parsePositive } from "../units/numbers.js";
import { type Cgroup, findCgroups } from "./cgroup-paths.js";
import type { Bound } from "./cpus.js";

/** "No limit" is an answer, unlike a malformed file. */
const UNLIMITED = Number.POSITIVE_INFINITY;

/** Every limit on this process's cgroups and their ancestors. Weights and shares are not limits. */
export function cgroupLimits(host: Host): { cpus: Bound[]; memory: Bound[] } {
  const find = findCgroups(host);
  return {
    cpus: [...quotas(host, find("cpu")), ...cpuset(host, find("cpuset"))],
    memory: caps(host, find("memory")),
  };
}

function quotas(host: Host, cgroup: Cgroup | undefined): Bound[] {
  return (cgroup?.directories ?? []).flatMap((directory) => {
    if (cgroup?.version === 2) return bound(host, `${directory}/cpu.max`, parseCpuMax);
    return bound(host, `${directory}/cpu.cfs_quota_us`, parseLimit).flatMap(({ value, source }) => {
      const period = file(host, `${directory}/cpu.cfs_period_us`, parsePositive);
      return period ? [{ value: value / period, source }] : [];
    });
  });
}

/** The effective set already takes the ancestors in, so the nearest one is enough. */
function cpuset(host: Host, cgroup: Cgroup | undefined): Bound[] {
  const names = cgroup?.version === 2 ? ["cpuset.cpus.effective"] : ["cpuset.effective_cpus", "cpuset.cpus"];
  for (const directory of cgroup?.directories ?? []) {
    for (const name of names) {
      const source = `${directory}/${name}`;
      const value = file(host, source, parseIdList)?.length;
      if (value) return [{ value, source }];
    }
  }
  return [];
}

function caps(host: Host, cgroup: Cgroup | undefined): Bound[] {
  // Past memory.high a job is not killed, but is throttled almost to a halt.
  const names = cgroup?.version === 2 ? ["memory.max", "memory.high"] : ["memory.limit_in_bytes"];
  return (cgroup?.directories ?? []).flatMap((directory) =>
    names.flatMap((name) => bound(host, `${directory}/${name}`, parseLimit)),
  );
}

function bound(host: Host, source: string, parse: (text: string) => number | undefined): Bound[] {
  const value = file(host, source, parse);
  return value === undefined || value === UNLIMITED ? [] : [{ value, source }];
}

/** v1 spells "no limit" as a number near 2^63. */
function parseLimit(text: string): number | undefined {
  const word = text.trim();
  const huge = /^\d+$/.test(word) && Number(word) > Number.MAX_SAFE_INTEGER;
  return huge || word === "max" || word === "-1" || word === "" ? UNLIMITED : parsePositive(word);
}

function parseCpuMax(text: string): number | undefined {
  const [quotaText = "", periodText = "100000", extra] = text.trim().split(" ");
  const [quota, period] = [parseLimit(quotaText), parsePositive(periodText)];
  return quota && period && extra === undefined ? quota / period : undefined;
}
