import { readlinkSync } from "node:fs";
import { openHost } from "../../host/host.js";
import { probeSettings } from "../../host/probe.js";
import type { Host } from "../../host/types.js";
import { capture } from "../../system/capture.js";
import type { Env } from "../../units/env.js";
import { GiB, MiB } from "../../units/memory.js";
import { parseWhole } from "../../units/numbers.js";
import type { Device, GpuProcess, Load, Use, UseOptions } from "../gpu.js";

/** They sit on a card for good, and compute nothing of their own. */
const RESIDENTS = ["nvidia-cuda-mps-server", "gnome-remote-desktop-daemon"];

/** The kernel's fixed number for the machine's own pid namespace. */
const HOST_PIDS = "pid:[4026531836]";

export async function nvidiaUse(
  devices: readonly Device[],
  env: Env,
  { memory, signal }: UseOptions,
): Promise<Map<string, Use>> {
  const host = openHost(env);
  const contained = inContainer(host);
  const [apps, cards] = await Promise.all([
    query("--query-compute-apps=gpu_uuid,pid,used_memory,process_name", env, signal),
    memory || contained ? query("--query-gpu=uuid,memory.used", env, signal) : [],
  ]);
  const bytes = (cell = ""): number | null => (parseWhole(cell) === undefined ? null : Number(cell) * MiB);
  const ignored = [...RESIDENTS, ...(env.ALLOT_IGNORE_PROCESSES?.split(",") ?? [])].map((name) =>
    name.trim(),
  );
  const running = apps.map(([uuid = "", pid = "", used, ...path]) => {
    const name = path.join(",").split("/").at(-1) || null;
    const partitioned = devices.some(({ card, slice }) => slice && card?.uuid === uuid);
    const slice = partitioned
      ? /\0CUDA_VISIBLE_DEVICES=(MIG-[^,\0]+)/.exec(`\0${host.read(`/proc/${Number(pid)}/environ`)}`)?.[1]
      : undefined;
    const on = devices.find(({ key }) => key === slice)?.key ?? uuid;
    return { on, process: { pid: parseWhole(pid) ?? null, name, memoryBytes: bytes(used) } };
  });
  const on = (uuid: string | null | undefined): GpuProcess[] =>
    running.filter((app) => app.on === uuid).map((app) => app.process);
  const counted = (processes: GpuProcess[]): GpuProcess[] =>
    processes.filter(({ name }) => !name || !ignored.includes(name));

  return new Map(
    devices.map(({ key, card, slice }): [string, Use] => {
      const all = on(slice?.uuid ?? card?.uuid);
      const memoryBytes = slice ? null : bytes(cards.find(([uuid]) => uuid === card?.uuid)?.[1]);
      // In a container the driver may leave out the processes of others, but not their memory.
      const hidden = contained && all.length === 0 && (memoryBytes ?? 0) > GiB;
      const processes = hidden ? [{ pid: null, name: null, memoryBytes }] : counted(all);
      return [key, { processes, nearby: slice ? counted(on(card?.uuid)) : [], memoryBytes }];
    }),
  );
}

async function query(fields: string, env: Env, signal?: AbortSignal): Promise<string[][]> {
  const args = [fields, "--format=csv,noheader,nounits"];
  const { status, stdout, stderr } = await capture("nvidia-smi", args, { ...probeSettings(env), signal });
  if (status !== 0)
    throw new Error(`nvidia-smi exited with status ${status}: ${(stdout + stderr).trim().split("\n")[0]}`);
  return stdout.split("\n").map((line) => line.split(",").map((cell) => cell.trim()));
}

function inContainer({ sysroot }: Host): boolean {
  try {
    return readlinkSync(`${sysroot}/proc/self/ns/pid`) !== HOST_PIDS;
  } catch {
    return false;
  }
}

/** For each device. The driver tells nothing of one MIG slice, and its card's figures would be others' too. */
export async function nvidiaLoads(
  devices: readonly Device[],
  env: Env,
  signal: AbortSignal,
): Promise<Load[]> {
  const rows = await query("--query-gpu=uuid,pci.bus_id,memory.used,utilization.gpu", env, signal);
  return devices.map(({ card, slice }): Load => {
    if (slice || !card) return { uuid: slice?.uuid ?? null, memoryBytes: null, utilization: null };
    const isCard = ([uuid, address = ""]: string[]): boolean =>
      card.uuid ? uuid === card.uuid : address.toLowerCase().endsWith(`${card.pciAddress}`);
    const [uuid = card.uuid, , memory = "", percent = ""] = rows.find(isCard) ?? [];
    const [mebibytes, busy] = [parseWhole(memory), parseWhole(percent)];
    return {
      uuid,
      memoryBytes: mebibytes === undefined ? null : mebibytes * MiB,
      utilization: busy === undefined ? null : busy / 100,
    };
  });
}
