import { openHost } from "../../host/host.js";
import type { Env } from "../../units/env.js";
import { parseWhole, sum } from "../../units/numbers.js";
import type { Device, Use } from "../gpu.js";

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
