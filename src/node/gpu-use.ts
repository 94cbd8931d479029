import { messageOf } from "../errors.js";
import type { Env } from "../units/env.js";
import { amdUse } from "./amd/use.js";
import type { Device, GpuVendor, Use, UseOptions } from "./gpu.js";
import { nvidiaUse } from "./nvidia/use.js";

type UseReader = (
  devices: readonly Device[],
  env: Env,
  options: UseOptions,
) => Map<string, Use> | Promise<Map<string, Use>>;

/** Apart from the vendors' own table, which every `allot job` loads. */
const USE_READERS: Record<GpuVendor, UseReader | null> = { nvidia: nvidiaUse, amd: amdUse, intel: null };

/** By device key, or the reason that the driver did not tell. It takes a bounded time, and never blocks. */
export async function readUsage(
  devices: readonly Device[],
  env: Env,
  options: UseOptions = {},
): Promise<Map<string, Use> | string> {
  const read = devices[0] && USE_READERS[devices[0].vendor];
  try {
    return (await read?.(devices, env, options)) ?? new Map();
  } catch (error) {
    return messageOf(error);
  }
}
