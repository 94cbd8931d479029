import { messageOf } from "../errors.js";
import type { Env } from "../units/env.js";
import { amdLoads, amdUse } from "./amd/use.js";
import type { Device, GpuVendor, Load, Use, UseOptions } from "./gpu.js";
import { nvidiaLoads, nvidiaUse } from "./nvidia/use.js";

interface Driver {
  use(
    devices: readonly Device[],
    env: Env,
    options: UseOptions,
  ): Map<string, Use> | Promise<Map<string, Use>>;
  /** In the order of `devices`. It takes a bounded time. */
  loads(devices: readonly Device[], env: Env, signal: AbortSignal): Promise<Load[]>;
}

/** Apart from the vendors' own table, which every `allot job` loads. */
export const DRIVERS: Record<GpuVendor, Driver | null> = {
  nvidia: { use: nvidiaUse, loads: nvidiaLoads },
  amd: { use: amdUse, loads: amdLoads },
  intel: null,
};

/** From 0 to 1, in the order of `devices`; `null` where the driver does not tell. */
export async function readUtilization(devices: readonly Device[], env: Env): Promise<(number | null)[]> {
  const driver = devices[0] && DRIVERS[devices[0].vendor];
  const loads = await driver?.loads(devices, env, new AbortController().signal).catch(() => []);
  return devices.map((_, at) => loads?.[at]?.utilization ?? null);
}

/** By device key, or the reason that the driver did not tell. It takes a bounded time, and never blocks. */
export async function readUsage(
  devices: readonly Device[],
  env: Env,
  options: UseOptions = {},
): Promise<Map<string, Use> | string> {
  const read = devices[0] && DRIVERS[devices[0].vendor]?.use;
  try {
    return (await read?.(devices, env, options)) ?? new Map();
  } catch (error) {
    return messageOf(error);
  }
}
