import type { ClusterScheduler, Scheduler } from "../../units/scheduler.js";
import { fluxFitRules } from "../flux/fit.js";
import { gridengineFitRules } from "../gridengine/fit.js";
import { htcondorFitRules } from "../htcondor/fit.js";
import type { FitRules, Inventory, InventoryOptions } from "../kit/inventory.js";
import { pbsFitRules } from "../pbs/fit.js";
import { slurmFitRules } from "../slurm/fit.js";

type InventoryReader = (options: InventoryOptions) => Promise<Inventory>;

/** Each scheduler's partitions. */
export const INVENTORIES: Record<ClusterScheduler, () => Promise<InventoryReader>> = {
  slurm: async () => (await import("../slurm/inventory.js")).slurmInventory,
  gridengine: async () => (await import("../gridengine/inventory.js")).gridEngineInventory,
  pbs: async () => (await import("../pbs/inventory.js")).pbsInventory,
  lsf: async () => (await import("../lsf/inventory.js")).lsfInventory,
  flux: async () => (await import("../flux/inventory.js")).fluxInventory,
  htcondor: async () => (await import("../htcondor/inventory.js")).htcondorInventory,
  kubernetes: async () => (await import("../kubernetes/inventory.js")).kubernetesInventory,
};

/** Its rules for fitting a request to those, from its fit.ts. */
export const FIT_RULES: Record<Scheduler, FitRules> = {
  local: { oneNode: true },
  slurm: slurmFitRules,
  gridengine: gridengineFitRules,
  pbs: pbsFitRules,
  lsf: {},
  flux: fluxFitRules,
  htcondor: htcondorFitRules,
  kubernetes: {},
};
