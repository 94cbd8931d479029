import { warn } from "../host/host.js";
import type { Host } from "../host/types.js";
import type { Bound } from "../node/cpus.js";
import { type Device, type Survey, visibleIn, whyUnusable } from "../node/gpu.js";
import type { Allocation, GpuShare } from "../schedulers/kit/detect.js";

export interface GpuLimits {
  bounds: Bound[];
  /** What this process may use, in its runtime's order. `null` if there are cards that cannot be counted. */
  devices: Device[] | null;
  /** Where the scheduler says how many cards but not which: all that they could be. `devices` are only the first. */
  unnamedAmong?: Device[] | undefined;
}

/** A scheduler that does not hand out this node's cards sets no limit on them. */
export function withUnmanagedGpus(allocation: Allocation, survey: Survey | undefined): Allocation {
  const hasCards = Boolean(survey?.uncounted) || Boolean(survey?.reachable.length);
  const isUnmanaged = hasCards && allocation.gpus?.value === 0 && allocation.leavesGpusAlone?.();
  return isUnmanaged ? { ...allocation, gpus: undefined } : allocation;
}

export function gpuLimits(host: Host, survey: Survey | undefined, share: GpuShare | undefined): GpuLimits {
  const scheduler = share ? [{ value: share.value, source: share.source }] : [];
  if (!survey) {
    if (share?.value) warn(host, `${share.source} grants GPUs, but no GPU driver shows any here`);
    return { bounds: [...scheduler, { value: 0, source: "no GPU is installed" }], devices: [] };
  }
  if (survey.uncounted) {
    const bounds = survey.hiddenBy ? [...scheduler, { value: 0, source: survey.hiddenBy }] : scheduler;
    return { bounds, devices: bounds.some(({ value }) => value === 0) ? [] : null };
  }

  const visible = visibleIn(survey);
  const devices = share ? granted(host, survey, visible, share) : visible;
  const masks = survey.masks.map(({ source, devices: left }) => ({ value: left.length, source })).reverse();
  const closed = survey.cards.some(({ reachable }) => !reachable);
  const bounds = [
    ...scheduler.map((limit) =>
      devices.length < Math.min(visible.length, limit.value) ? { ...limit, value: devices.length } : limit,
    ),
    ...masks,
    { value: survey.reachable.length, source: closed ? "device files that can be opened" : survey.source },
  ];
  const usable = devices.filter((device) => !whyUnusable(device));
  if (usable.length < devices.length)
    bounds.push({ value: usable.length, source: passedOver(devices, survey) });
  const isUnnamed =
    share?.mayBeUnnamed && masks.length === 0 && share.value > 0 && share.value < visible.length;
  return {
    bounds,
    devices: usable,
    unnamedAmong: isUnnamed ? visible.filter((device) => !whyUnusable(device)) : undefined,
  };
}

function passedOver(devices: readonly Device[], { reachable }: Survey): string {
  const unusable = reachable.filter((one) => whyUnusable(one) && devices.some(({ key }) => key === one.key));
  return unusable.map((device) => `GPU ${device.id} is passed over: ${whyUnusable(device)}`).join("; ");
}

function granted(
  host: Host,
  { cards, masks }: Survey,
  visible: Device[],
  { value, source, ids }: GpuShare,
): Device[] {
  // The scheduler's ids are the node's. Where a cgroup or a container hides the other cards, ours are not.
  const comparable =
    ids?.length === value &&
    cards.length > value &&
    cards.every(({ reachable, slices }) => reachable && slices.length === 0) &&
    ids.every((id) => (/^\d+$/.test(id) ? Number(id) < cards.length : id.startsWith("GPU-"))) &&
    // A UUID cannot be misread, whereas the scheduler may number cards in an order of its own.
    visible.every(({ id }) => /^\d+$/.test(id));
  if (!comparable) return visible.slice(0, value);
  const own = visible.filter(({ card }) =>
    ids.some((id) => id === `${card?.index}` || card?.uuid?.startsWith(id)),
  );
  const mask = masks.at(-1)?.source;
  if (mask && own.length < visible.length) {
    warn(
      host,
      `${mask} names cards that are not this job's (${source} grants ${ids.join(",")}); they are left out`,
    );
  }
  return own.slice(0, value);
}
