import { openHost } from "../host/host.js";
import { detect } from "../job/job.js";
import { askedNames, type GpuNames, NAMES_VARIABLE } from "../node/gpu-names.js";
import { type Env, withVariables } from "../units/env.js";
import { type OptionKeys, refuseUnknownOptions } from "../units/options.js";
import type { GpuRequest } from "./eligible.js";
import type { Waiting } from "./line/acquire.js";
import { takeLease } from "./take.js";

/** How long `release()` waits for the keeper to find that no child carries the lease. */
const KEEPER_MS = 250;

/**
 * A hold on some of this machine's GPUs.
 *
 * @example
 * const held: Lease = await lease({ gpus: 1 });
 * spawnSync("python", ["train.py"], { env: held.env, stdio: "inherit" });
 * await held.release();
 */
export interface Lease extends AsyncDisposable {
  /** As `allot leases` shows it. */
  readonly id: string;
  /** What a child's visibility variable takes: UUIDs, MIG ids or indices. */
  readonly gpuIds: string[];
  /** The whole environment for a child, which then sees these GPUs alone, and holds them while it lives. */
  readonly env: Record<string, string>;
  readonly warnings: string[];
  /** Lets go. The GPUs are free once every child that was given `env` has ended too. */
  release(): Promise<void>;
}

/**
 * What `lease()` waits for, and how.
 *
 * @example
 * const options: LeaseOptions = { gpus: 2, gpuType: "a100", timeoutSeconds: 600 };
 */
export interface LeaseOptions extends Partial<GpuRequest>, Waiting {
  /** How the child's mask names the cards. By default as the caller's mask does, else by UUID. */
  gpuNames?: GpuNames;
  env?: Env;
}

export const LEASE_OPTIONS: OptionKeys<LeaseOptions> = {
  gpus: true,
  gpuType: true,
  gpuIds: true,
  gpuMemory: true,
  gpuNames: true,
  wait: true,
  timeoutSeconds: true,
  signal: true,
  onWait: true,
  env: true,
};

/**
 * Waits for GPUs that no one else holds: one, unless `gpus` or `gpuIds` say otherwise.
 * They are free again after `release()`, or when this process ends in any way.
 *
 * @example
 * const held = await lease({ gpus: 2, onWait: console.error });
 * spawnSync("python", ["train.py"], { env: held.env, stdio: "inherit" });
 * await held.release(); // or declare it with `await using`, where the language has that
 */
export function lease(options: LeaseOptions = {}): Promise<Lease> {
  return leaseFor([process.argv0, ...process.argv.slice(1)], options);
}

/** `command` is what others are told that it is for. */
export async function leaseFor(command: string[], options: LeaseOptions): Promise<Lease> {
  refuseUnknownOptions(options, LEASE_OPTIONS);
  const { env = process.env, gpuType, gpuIds, gpuMemory, gpus = gpuIds ? "all" : 1 } = options;
  const { wait, timeoutSeconds, signal, onWait } = options;
  const gpuNames = askedNames(options.gpuNames, env[NAMES_VARIABLE]);
  const detection = detect(openHost(env), true);
  const held = await takeLease({ gpus, gpuType, gpuIds, gpuMemory }, detection, {
    env,
    command,
    gpuNames,
    wait,
    timeoutSeconds,
    signal,
    onWait,
  });
  const release = async (): Promise<void> => {
    held.close();
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([
      held.ticket.keeper?.ended,
      new Promise((resolve) => {
        timer = setTimeout(resolve, KEEPER_MS);
      }),
    ]);
    clearTimeout(timer);
  };
  return {
    id: held.id,
    gpuIds: held.devices.map(({ id }) => id),
    env: withVariables(env, held.variables),
    warnings: [...detection.job.warnings, ...held.warnings, ...held.maskWarnings],
    release,
    [Symbol.asyncDispose]: release,
  };
}
