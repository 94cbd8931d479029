import { openHost } from "../../host/host.js";
import { probeSettings } from "../../host/probe.js";
import type { Host } from "../../host/types.js";
import { capture } from "../../system/capture.js";
import type { Env } from "../../units/env.js";
import { parseWhole, sum } from "../../units/numbers.js";
import type { Device, Load, Use } from "../gpu.js";
import { ignoredPrograms, isDesktopProgram } from "../gpu-residents.js";

const KFD = "/sys/class/kfd/kfd";

/** The compute driver lists each of its processes, with a file for its memory on each card. */
export function amdUse(devices: readonly Device[], env: Env): Map<string, Use> {
  const host = openHost(env);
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
  // The kernel cuts a program's name to 15 bytes.
  const ignored = ignoredPrograms(env).map((name) => name.slice(0, 15));
  return new Map(
    devices.map(({ key }): [string, Use] => {
      const all = pids.flatMap((pid) => {
        const memoryBytes = parseWhole(host.read(`${KFD}/proc/${pid}/vram_${ids.get(key)}`) ?? "");
        return memoryBytes
          ? [{ pid: Number(pid), name: host.read(`/proc/${pid}/comm`)?.trim() ?? null, memoryBytes }]
          : [];
      });
      const desktop = all.length > 0 && drivesScreen(host, key);
      const processes = all.filter(
        (one) => !(one.name !== null && ignored.includes(one.name)) && !(desktop && isDesktopProgram(one)),
      );
      return [key, { processes, nearby: [], memoryBytes: sum(all.map(({ memoryBytes }) => memoryBytes)) }];
    }),
  );
}

/** Whether any of the card's connectors, such as `card1/card1-DP-1`, is in use. */
function drivesScreen(host: Host, key: string): boolean {
  const drm = `/sys/class/drm/${key.replace("amd:", "")}/device/drm`;
  const connectors = host.list(drm).flatMap((card) =>
    host
      .list(`${drm}/${card}`)
      .filter((name) => name.startsWith(`${card}-`))
      .map((name) => `${card}/${name}`),
  );
  return connectors.some((connector) => host.read(`${drm}/${connector}/enabled`)?.trim() === "enabled");
}

/** For each device. A read of these files waits for the driver, so another process does it. */
export async function amdLoads(devices: readonly Device[], env: Env, signal: AbortSignal): Promise<Load[]> {
  const { sysroot } = openHost(env);
  const pathOf = ({ key }: Device, name: string): string =>
    `${sysroot}/sys/class/drm/${key.replace("amd:", "")}/device/${name}`;
  const paths = devices.flatMap((device) => [
    pathOf(device, "mem_info_vram_used"),
    pathOf(device, "gpu_busy_percent"),
  ]);
  const { stdout } = await capture("grep", ["-sH", "", ...paths], { ...probeSettings(env), signal });
  const values = new Map(
    [...stdout.matchAll(/^(.*):(\d+)$/gm)].map(([, path, value]) => [path, Number(value)]),
  );
  return devices.map((device): Load => {
    const percent = values.get(pathOf(device, "gpu_busy_percent"));
    return {
      uuid: device.card?.uuid ?? null,
      memoryBytes: values.get(pathOf(device, "mem_info_vram_used")) ?? null,
      utilization: percent === undefined ? null : percent / 100,
    };
  });
}
