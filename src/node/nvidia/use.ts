import { readlinkSync } from "node:fs";
import { openHost } from "../../host/host.js";
import { probeSettings } from "../../host/probe.js";
import type { Host } from "../../host/types.js";
import { capture } from "../../system/capture.js";
import type { Env } from "../../units/env.js";
import { GiB, MiB } from "../../units/memory.js";
import { parseWhole } from "../../units/numbers.js";
import {
  type Device,
  type Gpu,
  type GpuProcess,
  type Load,
  type Use,
  type UseOptions,
  WSL_DEVICE,
} from "../gpu.js";
import { ignoredPrograms, isDesktopProgram } from "../gpu-residents.js";
import { LOST, noteLost, withoutLost } from "./lost.js";
import { MPS_SERVER } from "./modes.js";
import { CSV, cellsOf } from "./smi.js";

/** The kernel's fixed number for the machine's own pid namespace. */
const HOST_PIDS = "pid:[4026531836]";
/** A laptop's screen hangs on another chip, but its desktop uses this one too. */
const LAPTOP_MODEL = /Laptop|Max-Q|GeForce MX/;

interface App {
  /** The UUID of its card, or of its slice where that is known. */
  on: string;
  command: string;
  process: GpuProcess;
}

export async function nvidiaUse(
  devices: readonly Device[],
  env: Env,
  { memory, signal }: UseOptions,
): Promise<Map<string, Use>> {
  const host = openHost(env);
  const contained = inContainer(host);
  const wsl = host.reachable(WSL_DEVICE);
  const { query, lost } = asker(devices, env, signal);
  const [rows, cards] = await Promise.all([
    query("--query-compute-apps=gpu_uuid,pid,used_memory,process_name"),
    memory || contained ? query("--query-gpu=uuid,memory.used") : [],
  ]);
  const apps = rows.map((row) => appOf(row, devices, host));
  const ignored = [MPS_SERVER, ...ignoredPrograms(env)];
  const mayBeDesktop =
    apps.some(({ process, command }) => isDesktopProgram(process, command)) ||
    (contained && cards.some(([, used]) => (bytesIn(used) ?? 0) > GiB));
  // With no answer, all that runs counts.
  const screens = mayBeDesktop && !wsl ? await query("--query-gpu=uuid,display_active").catch(() => []) : [];
  const drivesScreen = (card: Gpu | null): boolean =>
    screens.some(([uuid, active]) => uuid === card?.uuid && active === "Enabled");

  const useOf = (device: Device): Use => {
    const { card, slice, exclusive } = device;
    if (lost.has(card?.pciAddress ?? ""))
      return { processes: [], nearby: [], memoryBytes: null, unusable: LOST };
    const desktop = wsl || drivesScreen(card) || LAPTOP_MODEL.test(card?.model ?? "");
    // However small, one process fills a card that admits no second.
    const isResident = ({ process, command }: App): boolean =>
      (process.name !== null && ignored.includes(process.name)) ||
      (desktop && !exclusive && isDesktopProgram(process, command));
    const on = (uuid: string | null | undefined): App[] => apps.filter((app) => app.on === uuid);
    const counted = (some: App[]): GpuProcess[] =>
      some.filter((app) => !isResident(app)).map((app) => app.process);

    const own = on(slice?.uuid ?? card?.uuid);
    const memoryBytes = slice ? null : bytesIn(cards.find(([uuid]) => uuid === card?.uuid)?.[1]);
    // In a container the driver may leave out the processes of others, but not their memory.
    const hidden = contained && own.length === 0 && (memoryBytes ?? 0) > idleBytes(device, desktop);
    const unseen = { pid: null, name: wsl ? "a process that WSL does not show" : null, memoryBytes };
    return {
      processes: hidden ? [unseen] : counted(own),
      nearby: slice ? counted(on(card?.uuid)) : [],
      memoryBytes,
    };
  };
  return new Map(devices.map((device) => [device.key, useOf(device)]));
}

/** The most that is in use on an idle card. Windows' desktop holds up to 3 GiB, and more where there is room. */
function idleBytes({ card }: Device, desktop: boolean): number {
  return desktop ? Math.max(4 * GiB, (card?.memoryBytes ?? 0) / 4) : GiB;
}

function appOf([uuid = "", pid = "", used, ...words]: string[], devices: readonly Device[], host: Host): App {
  const command = words.join(",");
  const partitioned = devices.some(({ card, slice }) => slice && card?.uuid === uuid);
  const environment = partitioned ? `\0${host.read(`/proc/${Number(pid)}/environ`)}` : "";
  const slice = /\0CUDA_VISIBLE_DEVICES=(MIG-[^,\0]+)/.exec(environment)?.[1];
  return {
    on: devices.find(({ key }) => key === slice)?.key ?? uuid,
    command,
    process: {
      pid: parseWhole(pid) ?? null,
      name: command.split("/").at(-1) || null,
      memoryBytes: bytesIn(used),
    },
  };
}

function bytesIn(cell = ""): number | null {
  return parseWhole(cell) === undefined ? null : Number(cell) * MiB;
}

/** `lost` gains the address of each card that a query finds to be lost. */
function asker(
  devices: readonly Device[],
  env: Env,
  signal: AbortSignal | undefined,
): { query(fields: string): Promise<string[][]>; lost: Set<string> } {
  const addresses = devices.map(({ card }) => card?.pciAddress);
  const lost = new Set<string>();
  const query = async (fields: string): Promise<string[][]> => {
    const known = lost.size;
    const only = withoutLost(addresses, lost);
    if (!only) return [];
    const settings = { ...probeSettings(env), signal };
    const { status, stdout, stderr } = await capture("nvidia-smi", [fields, CSV, ...only], settings);
    noteLost(stdout + stderr, lost);
    if (status === 0) return cellsOf(stdout);
    if (lost.size > known) return query(fields);
    throw new Error(`nvidia-smi exited with status ${status}: ${(stdout + stderr).trim().split("\n")[0]}`);
  };
  return { query, lost };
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
  const rows = await asker(devices, env, signal).query(
    "--query-gpu=uuid,pci.bus_id,memory.used,utilization.gpu",
  );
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
