// One question to the driver serves all of this process's meters, and the next is not asked until it is answered.

import { UnfinishedError } from "../system/capture.js";
import type { Env } from "../units/env.js";
import type { GpuUsage } from "../units/usage.js";
import type { Device, Load } from "./gpu.js";
import { DRIVERS } from "./gpu-use.js";

const FIRST_MS = 1000;
/** The pause grows to this, at which nvidia-smi takes under half a percent of a CPU. */
const PAUSE_MS = 10_000;
/** A tool that is stuck in the driver cannot be killed, so no more than this many are left behind. */
const MOST_HANGS = 3;

const meters = new Set<GpuMeter>();
/** Aborted when the last meter stops, so that no job waits for the driver. */
let asking: AbortController | undefined;
let hangs = 0;

/** Each card's peak memory and mean utilisation, from now on. */
export class GpuMeter {
  private readonly cards: {
    uuid: string | null;
    memoryBytes: number | null;
    busyMs: number;
    knownMs: number;
  }[] = [];
  private lastAt = Date.now();

  constructor(
    readonly devices: readonly Device[],
    env: Env,
  ) {
    if (devices.length === 0) return;
    meters.add(this);
    if (asking) return;
    asking = new AbortController();
    void poll(env, asking.signal);
  }

  /** `undefined` until the driver has answered. */
  read(): GpuUsage[] | undefined {
    if (this.cards.length === 0) return undefined;
    return this.cards.map(({ uuid, memoryBytes, busyMs, knownMs }) => ({
      uuid,
      memoryBytes,
      utilization: knownMs > 0 ? Math.round((100 * busyMs) / knownMs) / 100 : null,
    }));
  }

  stop(): void {
    meters.delete(this);
    if (meters.size > 0) return;
    asking?.abort();
    asking = undefined;
  }

  /** Each reading stands for the time since the one before. */
  add(loads: readonly Load[]): void {
    const ms = Date.now() - this.lastAt;
    this.lastAt = Date.now();
    loads.forEach(({ uuid, memoryBytes, utilization }, at) => {
      const card = this.cards[at] ?? { uuid, memoryBytes, busyMs: 0, knownMs: 0 };
      this.cards[at] = card;
      if (memoryBytes !== null) card.memoryBytes = Math.max(card.memoryBytes ?? 0, memoryBytes);
      if (utilization === null) return;
      card.busyMs += utilization * ms;
      card.knownMs += ms;
    });
  }
}

async function poll(env: Env, signal: AbortSignal): Promise<void> {
  for (let pause = FIRST_MS; hangs < MOST_HANGS; pause = Math.min(PAUSE_MS, pause * 2)) {
    await new Promise((resolve) => setTimeout(resolve, pause).unref());
    const present = [...meters];
    const devices = present.flatMap((meter) => meter.devices);
    const driver = devices[0] && DRIVERS[devices[0].vendor];
    if (signal.aborted || !driver) return;
    try {
      const loads = await driver.loads(devices, env, signal);
      for (const meter of present) meter.add(loads.splice(0, meter.devices.length));
      hangs = 0;
    } catch (error) {
      if (error instanceof UnfinishedError) hangs++;
    }
  }
}
