import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { smi, uuid } from "../lease/support.js";
import { machine } from "../support/machine.js";

/** A card: nvidia-smi's fields by name, and what else is so of it. */
interface Card {
  name?: string;
  /** It has fallen off the bus. */
  lost?: boolean;
  /** The driver's files have it, and nvidia-smi does not. */
  unlisted?: boolean;
  /** It is in MIG mode, with these profiles. */
  mig?: string[];
  /** What runs on it: a name and MiB. */
  apps?: [string, number][];
  [field: string]: unknown;
}

export const address = (index: number): string => `0000:1${index}:00.0`;
export const sliceUuid = (card: number, slice: number): string =>
  `MIG-0000000${card}-aaaa-5bbb-8ccc-00000000000${slice}`;

/** Each line of its table is a kind of row, and then FIELD=VALUE cells. One lost card fails the whole answer. */
const ANSWER = `
BEGIN { FS = "|" }
{ split("", row); for (i = 2; i <= NF; i++) { at = index($i, "="); row[substr($i, 1, at - 1)] = substr($i, at + 1) } }
only != "" && !index(only, row["address"]) { next }
$1 == "lost" { out = "Unable to determine the device handle for GPU" row["address"] ": Unknown Error\\n"; exit status = 255 }
$1 == kind { n = split(fields, names, ","); for (i = 1; i <= n; i++) out = out (names[i] in row ? row[names[i]] : "[N/A]") (i < n ? ", " : "\\n") }
END { printf "%s", out; exit status }`;

/** The stand-in nvidia-smi. It notes each call in `calls`. */
const SCRIPT = `echo "$1" >>"$ALLOT_SYSROOT/calls"
for word; do case $word in
  -L) kind=list fields=line ;;
  --query-*) kind=\${word%%=*} fields=\${word#*=} ;;
  --id=*) only=$word ;;
esac; done
exec awk -v kind="$kind" -v fields="$fields" -v only="$only" '${ANSWER}' "$ALLOT_SYSROOT/table"`;

export function driverFiles(cards: readonly Card[]): Record<string, string> {
  const files = cards.flatMap(({ name = "Tesla V100", mig = [] }, index) => [
    [
      `/proc/driver/nvidia/gpus/${address(index)}/information`,
      `Model: \t ${name}\nGPU UUID: \t ${uuid(index)}\nDevice Minor: \t ${index}\n`,
    ],
    ...mig.map((_, slice) => [`/proc/driver/nvidia/capabilities/gpu${index}/mig/gi${slice}/access`, ""]),
  ]);
  return Object.fromEntries(files);
}

export function deviceFiles(cards: readonly Card[]): Record<string, string> {
  return Object.fromEntries(["ctl", ...cards.keys()].map((name) => [`/dev/nvidia${name}`, ""]));
}

/** A made-up machine with these NVIDIA cards. `files` take the place of the driver's own. */
export function nvidiaBox(cards: readonly Card[], files = { ...driverFiles(cards), ...deviceFiles(cards) }) {
  const env = machine({ files });
  mkdirSync(join(env.ALLOT_SYSROOT, "bin"), { recursive: true });
  smi(env, SCRIPT);
  driverSays(env, cards);
  return env;
}

export function driverSays(env, cards: readonly Card[]): void {
  const rows = cards.flatMap(({ name = "Tesla V100", lost, unlisted, mig, apps = [], ...fields }, index) => {
    const row = (kind: string, cells: object): string =>
      [kind, ...Object.entries({ address: address(index), ...cells }).map((cell) => cell.join("="))].join(
        "|",
      );
    if (lost || unlisted) return lost ? [row("lost", {})] : [];
    return [
      row("--query-gpu", {
        name,
        uuid: uuid(index),
        "pci.bus_id": `0000${address(index)}`,
        "memory.total": 24576,
        "memory.used": 0,
        compute_mode: "Default",
        display_active: "Disabled",
        "mig.mode.current": mig ? "Enabled" : "[N/A]",
        ...fields,
      }),
      row("list", { line: `GPU ${index}: ${name} (UUID: ${uuid(index)})` }),
      ...(mig ?? []).map((profile, slice) =>
        row("list", { line: `  MIG ${profile} Device ${slice}: (UUID: ${sliceUuid(index, slice)})` }),
      ),
      ...apps.map(([process_name, used_memory], at) =>
        row("--query-compute-apps", { gpu_uuid: uuid(index), pid: 4000 + at, used_memory, process_name }),
      ),
    ];
  });
  writeFileSync(join(env.ALLOT_SYSROOT, "table"), `${rows.join("\n")}\n`);
}

/** Gives the machine a pid namespace other than the host's, as a container and WSL have. */
export function contained<Env extends { ALLOT_SYSROOT: string }>(env: Env): Env {
  mkdirSync(join(env.ALLOT_SYSROOT, "proc/self/ns"));
  symlinkSync("pid:[4026532215]", join(env.ALLOT_SYSROOT, "proc/self/ns/pid"));
  return env;
}

export const KFD = "/sys/class/kfd/kfd";
export const RYZEN_CHIP = { simds: 4, gfx: 100306 };
export const RADEON = { simds: 128, gfx: 120001 };

export function amdFiles(
  cards: readonly { simds: number; gfx: number; id?: number }[],
): Record<string, string> {
  const files = cards.flatMap(({ simds, gfx, id }, index) => [
    [
      `${KFD}/topology/nodes/${index + 1}/properties`,
      `simd_count ${simds}\ngfx_target_version ${gfx}\ndrm_render_minor ${128 + index}\nunique_id ${id ?? 0xa0 + index}\n`,
    ],
    [`${KFD}/topology/nodes/${index + 1}/gpu_id`, `${100 + index}\n`],
    [`/dev/dri/renderD${128 + index}`, ""],
  ]);
  return {
    "/dev/kfd": "",
    [`${KFD}/topology/nodes/0/properties`]: "simd_count 0\n",
    ...Object.fromEntries(files),
  };
}

export function intelFiles(addresses: readonly string[]): Record<string, string> {
  const files = addresses.flatMap((slot, index) => [
    [`/sys/class/drm/card${index}/device/vendor`, "0x8086\n"],
    [`/sys/class/drm/card${index}/device/uevent`, `DRIVER=i915\nPCI_SLOT_NAME=${slot}\n`],
    [`/sys/class/drm/card${index}/device/drm/renderD${140 + index}/dev`, ""],
    [`/dev/dri/renderD${140 + index}`, ""],
  ]);
  return Object.fromEntries(files);
}
