import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import { type Device, whyUnusable } from "../node/gpu.js";
import { withLeaseNames } from "../node/gpu-names.js";
import { byUuid } from "../node/mask.js";
import { namesModel } from "../units/gpu-model.js";
import { parseMemory, showMemory } from "../units/memory.js";
import { count, quoted } from "../units/words.js";
import { labelOf, memoryOf, modelOf } from "./devices.js";

export interface GpuRequest {
  /** How many, or all that match. */
  gpus: number | "all";
  /** Words of the model's name, such as `a100` or `3g.40gb`. */
  gpuType?: string;
  /** Choose among these: indices as `allot leases` shows them, or UUIDs. */
  gpuIds?: string[];
  /** Take a share of this size on each card, such as `10G`. */
  gpuMemory?: string;
}

/** The devices that a request could be given. It throws if the request can never be met. */
export function eligible(request: GpuRequest, detection: Detection): Device[] {
  const { gpus, gpuType, gpuIds } = request;
  if (gpus !== "all" && !(Number.isSafeInteger(gpus) && gpus >= 0)) {
    throw new AllotError("usage", `gpus cannot be ${quoted(String(gpus))}`, {
      hint: 'write a whole number, or "all"',
    });
  }
  const bytes = shareBytes(request);
  if (gpus === 0) return [];
  if (!detection.devices) {
    throw new AllotError(
      "failed",
      `the GPUs cannot be counted, so none can be leased: ${detection.job.sources.gpus}`,
      {
        hint: "see what allot node says",
      },
    );
  }
  const needed = gpus === "all" ? 1 : gpus;
  const asked = `${gpus === "all" ? "all GPUs" : count(gpus, "GPU")} cannot be leased`;
  let devices = detection.devices;
  const narrow = (left: Device[], which: string, hint: string): void => {
    if (left.length < needed) {
      throw new AllotError(
        "does-not-fit",
        `${asked}: this process may use ${left.length || "none"} ${which}`,
        { hint },
      );
    }
    devices = left;
  };
  const listed = (describe: (device: Device) => string): string =>
    [...new Set(devices.map(describe))].join(", ");

  const hasUnusable = detection.survey?.reachable.some(whyUnusable);
  const look = hasUnusable ? "allot leases shows each card" : "allot job --explain shows each limit";
  const hasNone = detection.job.kind === "local" && !detection.survey?.cards.length;
  const onLoginNode = `on a cluster's login node, allot shell --gpus ${needed} or allot submit gets a node that has GPUs`;
  narrow(devices, `(${detection.job.sources.gpus})`, hasNone ? `${onLoginNode}; ${look}` : look);
  if (gpuIds) {
    const named = new Set(gpuIds.flatMap((id) => byId(id, detection)));
    narrow([...named], `among ${gpuIds.join(",")}`, "name more GPUs, or ask for fewer");
  }
  if (gpuType !== undefined) {
    const matching = devices.filter((device) => namesModel(gpuType, `${device.vendor} ${modelOf(device)}`));
    narrow(matching, `of type ${quoted(gpuType)}`, `the types here are ${listed(modelOf)}`);
  }
  if (bytes !== null) {
    const large = devices.filter((device) => (memoryOf(device) ?? bytes) >= bytes);
    narrow(
      large,
      `with ${showMemory(bytes)}`,
      `the sizes here are ${listed((device) => showMemory(memoryOf(device) ?? 0))}`,
    );
  }
  // A CUDA process can use only one MIG slice, so several GPUs are whole cards where there are enough.
  const cards = devices.filter(({ slice }) => !slice);
  return withLeaseNames(needed > 1 && cards.length >= needed ? cards : devices, detection.survey);
}

export function shareBytes({ gpuMemory }: GpuRequest): number | null {
  const bytes = gpuMemory === undefined ? null : parseMemory(String(gpuMemory), "GPU memory");
  if (bytes === 0)
    throw new AllotError("bad-input", "a share of a GPU cannot be empty", {
      hint: "write a size such as 10G",
    });
  return bytes;
}

function byId(typed: string, detection: Detection): Device[] {
  const id = String(typed).trim();
  const devices = [...(detection.devices ?? []), ...(detection.survey?.reachable.filter(whyUnusable) ?? [])];
  const cards = [...new Set(devices.map(({ card }) => card))];
  const card = byUuid(cards, id, (one) => one?.uuid);
  const slice = byUuid(devices, id, (device) => device.slice?.uuid);
  const named = devices.filter(
    (device) =>
      device === slice || device.card === card || `${labelOf(device, detection)}:`.startsWith(`${id}:`),
  );
  const why = named.map(whyUnusable).find(Boolean);
  if (named.length > 0 && !why) return named;
  const usable = devices.filter((device) => !whyUnusable(device)).map((device) => labelOf(device, detection));
  const fault = why
    ? `GPU ${id} is passed over: ${why}`
    : `${quoted(id)} names no GPU that this process may use`;
  throw new AllotError("does-not-fit", fault, {
    hint: `choose from ${usable.join(", ")}, or give a UUID`,
  });
}
