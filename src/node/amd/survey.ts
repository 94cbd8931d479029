import { parsed, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Variables } from "../../units/env.js";
import { parsePositive } from "../../units/numbers.js";
import { type Device, type Gpu, numaNodeOf, type Survey, type Vendor } from "../gpu.js";
import { applyMask, byUuid, indexIn } from "../mask.js";

const NODES = "/sys/class/kfd/kfd/topology/nodes";
const ROCR = "ROCR_VISIBLE_DEVICES";
/** HIP reads the first of these that is set, as indices into what ROCr left. */
const HIP = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

export const amd: Vendor = {
  survey,
  show,
  maskVariables: [ROCR, ...HIP],
  // Any card may be a partition.
  isPart: () => true,
  modelWords: /(^| )(amd|radeon|instinct|mi ?\d{2,3}[ax]?|gfx\w+|[sdtqc]px nps\d)( |$)/,
};

function show(ids: readonly string[], rebinds: boolean): Variables {
  // The same index in two stacked masks would hide every card.
  const stacked = Object.fromEntries(HIP.map((name) => [name, ids.length > 0 ? null : "-1"]));
  // Ray refuses ROCr's mask without HIP's. PyTorch refuses a HIP mask that is longer, as a launcher would leave it.
  const within = ids.length > 0 && !rebinds && { HIP_VISIBLE_DEVICES: [...ids.keys()].join(",") };
  return { [ROCR]: ids.join(","), ...stacked, ...within };
}

function survey(host: Host, detail: boolean): Survey | undefined {
  const names = host.list(NODES).sort((a, b) => Number(a) - Number(b));
  const found = names.flatMap((name) => readCard(host, `${NODES}/${name}`, detail) ?? []);
  if (found.length === 0) return undefined;
  const cards = found.map(({ card }, index) => Object.assign(card, { index }));
  const reachable = found
    .filter(({ card }) => card.reachable)
    // The partitions of one card share its UUID and address, but each has a render node of its own.
    .map(
      ({ card, render }, index): Device => ({
        id: String(index),
        key: `amd:${render}`,
        vendor: "amd",
        card,
        slice: null,
      }),
    );

  const among = (devices: Device[]) => (entry: string) => {
    const device = devices[indexIn(entry) ?? -1] ?? byUuid(devices, entry, ({ card }) => card?.uuid);
    return device && [device];
  };
  const rocr = applyMask(host, ROCR, among(reachable));
  const name = HIP.find((candidate) => host.env(candidate) !== undefined);
  const hip = name ? applyMask(host, name, among(rocr?.devices ?? reachable)) : undefined;
  if (name && rocr && hip && hip.devices.length < rocr.devices.length && host.env(name) === host.env(ROCR)) {
    warn(host, `${name} counts within ${ROCR}, so the same list in both hides cards; unset ${name}`);
  }
  return {
    vendor: "amd",
    cards,
    source: NODES,
    reachable,
    masks: [rocr, hip].filter((mask) => mask !== undefined),
  };
}

function readCard(host: Host, directory: string, detail: boolean): { card: Gpu; render: string } | undefined {
  const path = `${directory}/properties`;
  const text = host.read(path);
  const property = (name: string, from = text): string | undefined =>
    new RegExp(`^${name} (\\d+)$`, "m").exec(from ?? "")?.[1];
  // CPU sockets are topology nodes too, with no SIMD units.
  if (!Number(parsed(host, path, text, () => property("simd_count")))) return undefined;
  const render = `renderD${property("drm_render_minor")}`;
  const unique = BigInt(property("unique_id") ?? 0);
  const location = Number(property("location_id"));
  const pciAddress = location
    ? `${hex(Number(property("domain") ?? 0), 4)}:${hex(location >> 8, 2)}:${hex((location >> 3) & 31, 2)}.${location & 7}`
    : null;
  const described = (file: string): string | null => (detail && host.read(file)?.trim()) || null;
  const bank = described(`${directory}/mem_banks/0/properties`) ?? "";
  const card: Gpu = {
    index: 0,
    vendor: "amd",
    model: described(`/sys/class/drm/${render}/device/product_name`) ?? described(`${directory}/name`),
    uuid: unique ? `GPU-${hex(unique, 16)}` : null,
    pciAddress,
    numaNode: numaNodeOf(host, pciAddress),
    memoryBytes: parsePositive(property("size_in_bytes", bank) ?? "") ?? null,
    driver: described("/sys/module/amdgpu/version") ?? "amdgpu",
    reachable: host.reachable("/dev/kfd") && host.reachable(`/dev/dri/${render}`),
    slices: [],
  };
  return { card, render };
}

function hex(value: number | bigint, digits: number): string {
  return value.toString(16).padStart(digits, "0");
}
