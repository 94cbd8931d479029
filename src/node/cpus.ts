import { file, parsed, warn } from "../host/host.js";
import type { Host } from "../host/types.js";
import { parseIdList } from "../units/id-list.js";
import { parsePositive, parseWhole } from "../units/numbers.js";

const CPU_DIR = "/sys/devices/system/cpu";
export const ONLINE = `${CPU_DIR}/online`;

/** One hardware thread, and where it sits. */
export interface Cpu {
  id: number;
  /** The lowest id among the threads of its core. */
  core: number;
  socket: number;
  numaNode: number;
}

/** A number, and the variable or file that gave it. */
export interface Bound {
  value: number;
  source: string;
}

const someIds = (text: string): number[] | undefined => (text.trim() === "" ? undefined : parseIdList(text));

// node:os is loaded only on macOS and Windows, or where /proc and /sys are hidden.
const os = (): typeof import("node:os") => require("node:os");

export function onlineCpus(host: Host): { ids: number[]; source: string } {
  const ids = file(host, ONLINE, someIds);
  if (ids) return { ids, source: ONLINE };
  if (host.sysroot) warn(host, `${ONLINE} gives no CPUs under ALLOT_SYSROOT; counted the real machine's`);
  const length = os().cpus().length || os().availableParallelism();
  return { ids: Array.from({ length }, (_, id) => id), source: "os.cpus()" };
}

/** The online CPUs that a process may run on, from its status file. */
export function allowedCpus(host: Host, online: readonly number[], pid = "self"): number[] | undefined {
  const path = `/proc/${pid}/status`;
  const list = /^Cpus_allowed_list:(.*)$/m.exec(host.read(path) ?? "")?.[1];
  const isOnline = new Set(online);
  return parsed(host, `Cpus_allowed_list in ${path}`, list, (text) => {
    const ids = parseIdList(text)?.filter((id) => isOnline.has(id));
    return ids?.length ? ids : undefined;
  });
}

export function installedMemory(host: Host): Bound {
  const kib = file(host, "/proc/meminfo", (text) => parsePositive(/^MemTotal:(.*)kB/m.exec(text)?.[1] ?? ""));
  if (kib) return { value: kib * 1024, source: "MemTotal in /proc/meminfo" };
  if (host.sysroot) warn(host, "/proc/meminfo gives no memory under ALLOT_SYSROOT; used the real machine's");
  return { value: os().totalmem(), source: "os.totalmem()" };
}

export function hostname(host: Host): string {
  return host.read("/proc/sys/kernel/hostname")?.trim() || os().hostname();
}

/** Of the first core. */
export function threadsPerCore(host: Host): number {
  return file(host, `${CPU_DIR}/cpu0/topology/thread_siblings_list`, someIds)?.length ?? 1;
}

/** Where each CPU sits. It reads two files a CPU, so `job` never asks. `known` is false if the kernel does not say. */
export function topology(
  host: Host,
  ids: readonly number[],
): { cpus: Cpu[]; known: boolean; numaNodes: number } {
  const numaOf = new Map<number, number>();
  const numaNames = host.list("/sys/devices/system/node").filter((name) => /^node\d+$/.test(name));
  for (const name of numaNames) {
    const members = file(host, `/sys/devices/system/node/${name}/cpulist`, parseIdList) ?? [];
    for (const id of members) numaOf.set(id, Number(name.slice(4)));
  }
  let known = true;
  const cpus = ids.map((id) => {
    const siblings = file(host, `${CPU_DIR}/cpu${id}/topology/thread_siblings_list`, someIds);
    // Some virtual machines say -1.
    const socket = parseWhole(host.read(`${CPU_DIR}/cpu${id}/topology/physical_package_id`) ?? "");
    known &&= siblings !== undefined;
    return { id, core: siblings?.[0] ?? id, socket: socket ?? 0, numaNode: numaOf.get(id) ?? 0 };
  });
  return { cpus, known, numaNodes: new Set(numaOf.values()).size };
}
