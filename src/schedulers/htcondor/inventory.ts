import { vendorOf } from "../../node/vendors.js";
import { MiB } from "../../units/memory.js";
import { runClient } from "../kit/client.js";
import {
  type GpuState,
  type Inventory,
  type InventoryOptions,
  NO_LIMITS,
  type NodeState,
  once,
  unreadable,
} from "../kit/inventory.js";
import { htcondorControl } from "./control.js";

const COLUMNS = [
  "Machine",
  "SlotType",
  "State",
  ...["Cpus", "Memory", "GPUs"].flatMap((name) => [`Total${name}`, `TotalSlot${name}`, name]),
  "GPUs_DeviceName ?: CUDADeviceName",
  // The model of each card in the slot, for machines that have several; versions before 9.8 cannot tell.
  'join("|", evalInEachContext(DeviceName, AvailableGPUs))',
];

type Machine = NodeState &
  Required<Pick<NodeState, "slot">> & {
    cards: number;
    freeCards: number;
    models: Map<string, [count: number, free: number]>;
    model: string;
  };

/** A pool has no partitions. Slots are added up by machine, and a job can have at most the largest. */
export async function htcondorInventory({ env, signal }: InventoryOptions): Promise<Inventory> {
  const status = async (...args: string[]): Promise<string> =>
    (await runClient("condor_status", args, { env, signal, unreachable: htcondorControl.unreachable }))
      .stdout;
  const [slots, collector] = await Promise.all([
    // Backfill slots lie over the same hardware as the others.
    status("-constraint", "BackfillSlot =!= true", "-af:t", ...COLUMNS),
    status("-collector", "-af:t", "Name", "CondorVersion"),
  ]);
  const machines = new Map<string, Machine>();
  for (const line of slots.split("\n")) if (line) addSlot(machines, line);
  const vendor = once(vendorOf);
  const nodes = [...machines.values()];
  for (const node of nodes) node.gpus = gpusOf(node, vendor);
  const [name, version = ""] = collector.split("\n", 1)[0]?.split("\t") ?? [];
  return {
    name: name?.replace(/@[^@]*$/, "") || null,
    version: /\d\S*/.exec(version)?.[0] ?? null,
    partitions: [{ ...NO_LIMITS, name: null, default: true, up: true, nodes }],
    notes: [],
  };
}

function addSlot(machines: Map<string, Machine>, line: string): void {
  const cells = line.split("\t");
  if (cells.length !== COLUMNS.length) throw unreadable("condor_status", line);
  const [name = "", type, state] = cells;
  const at = (index: number): number => Math.floor(Number(cells[index])) || 0;
  const text = (index: number): string =>
    /^(undefined|error)$/.test(cells[index] ?? "") ? "" : (cells[index] ?? "");
  const machine: Machine = machines.get(name) ?? {
    cpus: at(3),
    cpusPerCore: 1,
    memoryBytes: at(6) * MiB,
    gpus: [],
    freeCpus: 0,
    freeMemoryBytes: 0,
    up: false,
    features: [],
    slot: { cpus: 0, memoryBytes: 0, gpus: 0 },
    cards: at(9),
    freeCards: 0,
    models: new Map(),
    model: "",
  };
  machines.set(name, machine);
  const free = type !== "Dynamic" && (state === "Unclaimed" || state === "Backfill");
  if (free) {
    machine.freeCpus = (machine.freeCpus ?? 0) + at(5);
    machine.freeMemoryBytes = (machine.freeMemoryBytes ?? 0) + at(8) * MiB;
    machine.freeCards += at(11);
  }
  if (type !== "Dynamic") {
    machine.up ||= state !== "Owner" && state !== "Drained";
    const slot = { cpus: at(4), memoryBytes: at(7) * MiB, gpus: at(10) };
    const old = machine.slot;
    if ((slot.gpus - old.gpus || slot.cpus - old.cpus || slot.memoryBytes - old.memoryBytes) > 0)
      machine.slot = slot;
  }
  machine.model ||= text(12);
  for (const model of text(13).split("|")) {
    const [count, idle] = machine.models.get(model) ?? [0, 0];
    if (model) machine.models.set(model, [count + 1, idle + Number(free)]);
  }
}

function gpusOf(
  { cards, freeCards, models, model }: Machine,
  vendor: (model: string) => GpuState["vendor"],
): GpuState[] {
  if (cards === 0) return [];
  const listed = [...models].map(([name, [count, free]]) => ({
    vendor: vendor(name),
    model: name,
    count,
    free,
  }));
  // Slots report at different times, so the list may be off for a moment; the machine's total is not.
  if (listed.length > 1 && listed.reduce((all, { count }) => all + count, 0) === cards) return listed;
  const only = listed.length > 1 ? "" : (listed[0]?.model ?? model);
  return [{ vendor: vendor(only), model: only || null, count: cards, free: Math.min(cards, freeCards) }];
}
