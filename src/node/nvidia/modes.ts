// How each card is set up, which no file tells.

import { warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import type { Gpu, Traits } from "../gpu.js";
import { pciAddressIn } from "./lost.js";
import { addSlices, askAbout, CSV, cellsOf } from "./smi.js";

export const MPS_SERVER = "nvidia-cuda-mps-server";

export interface Modes {
  traits: Map<Gpu, Traits>;
  slicesKnown: boolean;
}

/** Adds the cards' MIG slices, and marks the cards that cannot compute. `partitioned`: the files tell of slices. */
export function readModes(host: Host, cards: readonly Gpu[], partitioned: boolean): Modes {
  const traits = new Map<Gpu, Traits>();
  // Where there are slices they are asked for first, and a tool that hangs is not asked again.
  if (partitioned && !addSlices(host, cards)) return { traits, slicesKnown: false };
  const query = "--query-gpu=pci.bus_id,compute_mode,mig.mode.current";
  const answer = askAbout(host, [query, CSV], cards);
  if (!answer.ok && !answer.missing) warn(host, `the GPUs' compute modes are unknown: ${answer.reason}`);
  const rows = answer.ok ? cellsOf(answer.stdout) : [];
  const modes = cards
    .filter(({ unusable }) => !unusable)
    .map((card) => {
      const [, compute = "", mig] =
        rows.find(([address = ""]) => pciAddressIn(address) === card.pciAddress) ?? [];
      return { card, compute, mig };
    });
  const mayHaveSlices = modes.some(({ mig = "Enabled" }) => mig === "Enabled");
  const slicesKnown = partitioned || !mayHaveSlices || addSlices(host, cards);
  const served = modes.some(({ compute }) => compute.startsWith("Exclusive")) ? servedByMps(host, cards) : [];

  for (const { card, compute, mig } of modes) {
    if (compute === "Prohibited") card.unusable = "its compute mode is Prohibited";
    if (mig === "Enabled" && card.slices.length === 0) {
      card.unusable = `it is in MIG mode, ${slicesKnown ? "with no instance" : "and its slices are unknown"}`;
    }
    traits.set(card, { exclusive: compute.startsWith("Exclusive") && !served.includes(card.uuid) });
  }
  return { traits, slicesKnown };
}

/** Through an MPS server, many programs are one process to the card. */
function servedByMps(host: Host, cards: readonly Gpu[]): (string | null | undefined)[] {
  const answer = askAbout(host, ["--query-compute-apps=gpu_uuid,process_name", CSV], cards);
  const rows = answer.ok ? cellsOf(answer.stdout) : [];
  return rows.filter(([, name]) => name?.endsWith(MPS_SERVER)).map(([uuid]) => uuid);
}
