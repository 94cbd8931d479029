import { parsed, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Variables } from "../../units/env.js";
import { parsePositive } from "../../units/numbers.js";
import {
  type Device,
  type Gpu,
  numaNodeOf,
  type Survey,
  unknownCard,
  type Vendor,
  WSL_DEVICE,
} from "../gpu.js";
import { applyMask, byUuid } from "../mask.js";

const NODES = "/sys/class/kfd/kfd/topology/nodes";
const ROCR = "ROCR_VISIBLE_DEVICES";
const OPENCL = "GPU_DEVICE_ORDINAL";
/** Indices into what ROCr left. HIP reads the first of its two that is set. */
const HIP = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", OPENCL];
/** The `gfx_target_version` of Ryzen's integrated graphics. Strix Halo's (110501) is meant for computing. */
const INTEGRATED = [90002, 90012, 100303, 100305, 100306, 100307, 110003, 110500, 110502, 110503];
/** No card has so few; a desktop Ryzen's chip has 4. */
const FEW_SIMDS = 8;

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
  if (found.length === 0) return underWsl(host);
  const cards = found.map(({ card }, index) => Object.assign(card, { index }));
  const reachable = found
    .filter(({ card }) => card.reachable)
    // The partitions of one card share its UUID and address, but each has a render node of its own.
    .map(
      ({ card, render, displayChip }, index): Device => ({
        id: String(index),
        key: `amd:${render}`,
        vendor: "amd",
        card,
        slice: null,
        displayChip,
      }),
    );

  const among = (devices: Device[], entry: string, index: RegExp): Device[] | undefined => {
    const device = index.test(entry)
      ? devices[Number(entry)]
      : byUuid(devices, entry, ({ card }) => card?.uuid);
    return device && [device];
  };
  const rocr = applyMask(host, ROCR, { unknown: "stop", repeat: "stop" }, (entry) =>
    among(reachable, entry.trim(), /^\+?\d+$/),
  );
  // Only OpenCL reads its variable, so beside ROCr's, as Slurm sets it, it hides nothing from HIP.
  const name = HIP.find((one) => host.env(one) !== undefined && !(rocr && one === OPENCL));
  // HIP takes an index only as it would print it: with no space, sign or leading zero.
  const hip = name
    ? applyMask(host, name, { unknown: "stop", repeat: "skip" }, (entry) =>
        among(rocr?.devices ?? reachable, entry, /^(0|[1-9]\d*)$/),
      )
    : undefined;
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

/** There ROCm goes through Windows' driver, which lists its cards in no file. */
function underWsl(host: Host): Survey | undefined {
  if (!host.reachable(WSL_DEVICE) || !host.exists("/opt/rocm")) return undefined;
  const uncounted = "ROCm is installed, but WSL lists no AMD cards";
  warn(host, `the GPUs cannot be counted: ${uncounted}`);
  return { vendor: "amd", cards: [], source: WSL_DEVICE, uncounted, reachable: [], masks: [] };
}

function readCard(
  host: Host,
  directory: string,
  detail: boolean,
): { card: Gpu; render?: string; displayChip?: boolean } | undefined {
  const path = `${directory}/properties`;
  const text = host.read(path, { mayBeDenied: true });
  // The driver refuses to describe a card that a device cgroup denies. It always describes a CPU.
  if (text === undefined) return { card: unknownCard("amd") };
  const property = (name: string, from = text): string | undefined =>
    new RegExp(`^${name} (\\d+)$`, "m").exec(from ?? "")?.[1];
  // CPU sockets are topology nodes too, with no SIMD units.
  const simds = Number(parsed(host, path, text, () => property("simd_count")));
  if (!simds) return undefined;
  const render = `renderD${property("drm_render_minor")}`;
  const unique = BigInt(property("unique_id") ?? 0);
  const location = Number(property("location_id"));
  const pciAddress = location
    ? `${hex(Number(property("domain") ?? 0), 4)}:${hex(location >> 8, 2)}:${hex((location >> 3) & 31, 2)}.${location & 7}`
    : null;
  const described = (file: string): string | null => (detail && host.read(file)?.trim()) || null;
  const bank = described(`${directory}/mem_banks/0/properties`) ?? "";
  const card: Gpu = {
    ...unknownCard("amd"),
    model: described(`/sys/class/drm/${render}/device/product_name`) ?? described(`${directory}/name`),
    uuid: unique ? `GPU-${hex(unique, 16)}` : null,
    pciAddress,
    numaNode: numaNodeOf(host, pciAddress),
    memoryBytes: parsePositive(property("size_in_bytes", bank) ?? "") ?? null,
    driver: described("/sys/module/amdgpu/version") ?? "amdgpu",
    reachable: host.reachable("/dev/kfd") && host.reachable(`/dev/dri/${render}`),
  };
  const displayChip = simds <= FEW_SIMDS || INTEGRATED.includes(Number(property("gfx_target_version")));
  return { card, render, displayChip };
}

function hex(value: number | bigint, digits: number): string {
  return value.toString(16).padStart(digits, "0");
}
