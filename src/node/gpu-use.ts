// What the driver says is running on the cards, whether leased or not.

import { readlinkSync } from "node:fs";
import { messageOf } from "../errors.js";
import { type Env, type Host, openHost } from "../host/host.js";
import { tryClient } from "../schedulers/kit/client.js";
import { GiB, MiB } from "../units/memory.js";
import { parseWhole, sum } from "../units/numbers.js";
import type { Device } from "./gpu.js";

const PROBE_SECONDS = 5;
/** They sit on a card for good, and compute nothing of their own. */
const RESIDENTS = ["nvidia-cuda-mps-server", "gnome-remote-desktop-daemon"];
/** The kernel's fixed number for the machine's own pid namespace. */
const HOST_PIDS = "pid:[4026531836]";
const KFD = "/sys/class/kfd/kfd";

export interface GpuProcess {
  /** `null` where only the memory in use tells of it. */
  pid: number | null;
  name: string | null;
  memoryBytes: number | null;
}

export interface Use {
  processes: GpuProcess[];
  /** Processes on the same card, of which it is not known which MIG slice they use. */
  nearby: GpuProcess[];
  memoryBytes: number | null;
}

/** By device key, or the reason that the driver did not tell. It takes a bounded time, and never blocks. */
export async function readUsage(
  devices: readonly Device[],
  env: Env,
  { memory = false, signal }: { memory?: boolean; signal?: AbortSignal } = {},
): Promise<Map<string, Use> | string> {
  const vendor = devices[0]?.vendor;
  try {
    if (vendor === "nvidia") return await nvidiaUsage(devices, env, memory, signal);
    return vendor === "amd" ? amdUsage(devices, openHost(env)) : new Map();
  } catch (error) {
    return messageOf(error);
  }
}

async function nvidiaUsage(
  devices: readonly Device[],
  env: Env,
  memory: boolean,
  signal?: AbortSignal,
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
  const asked = Number(env.ALLOT_PROBE_SECONDS);
  const { status, stdout, stderr } = await tryClient(
    "nvidia-smi",
    [fields, "--format=csv,noheader,nounits"],
    {
      env: { ...env, PATH: `${env.PATH ?? ""}:/usr/bin:/bin`.replace(/^:/, "") },
      seconds: asked > 0 && asked < 3600 ? asked : PROBE_SECONDS,
      signal,
    },
  );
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

/** The compute driver lists each of its processes, with a file for its memory on each card. */
function amdUsage(devices: readonly Device[], host: Host): Map<string, Use> {
  const ids = new Map(
    host.list(`${KFD}/topology/nodes`).map((node) => {
      const read = (name: string): string => host.read(`${KFD}/topology/nodes/${node}/${name}`) ?? "";
      return [
        `amd:renderD${/^drm_render_minor (\d+)$/m.exec(read("properties"))?.[1]}`,
        read("gpu_id").trim(),
      ];
    }),
  );
  const pids = host.list(`${KFD}/proc`);
  return new Map(
    devices.map(({ key }): [string, Use] => {
      const processes = pids.flatMap((pid) => {
        const memoryBytes = parseWhole(host.read(`${KFD}/proc/${pid}/vram_${ids.get(key)}`) ?? "");
        return memoryBytes
          ? [{ pid: Number(pid), name: host.read(`/proc/${pid}/comm`)?.trim() ?? null, memoryBytes }]
          : [];
      });
      return [
        key,
        { processes, nearby: [], memoryBytes: sum(processes.map(({ memoryBytes }) => memoryBytes)) },
      ];
    }),
  );
}
