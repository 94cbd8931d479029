import type { ClusterScheduler, Scheduler } from "../../units/scheduler.js";
import { gridengineFitRules } from "../gridengine/fit.js";
import { htcondorFitRules } from "../htcondor/fit.js";
import type { FitRules, Inventory, InventoryOptions } from "../kit/inventory.js";
import { slurmFitRules } from "../slurm/fit.js";

type InventoryReader = (options: InventoryOptions) => Promise<Inventory>;

/** `null` where allot cannot list the nodes. */
export const INVENTORIES: Record<ClusterScheduler, (() => Promise<InventoryReader>) | null> = {
  slurm: async () => (await import("../slurm/inventory.js")).slurmInventory,
  gridengine: async () => (await import("../gridengine/inventory.js")).gridEngineInventory,
  pbs: null,
  lsf: null,
  flux: null,
  htcondor: async () => (await import("../htcondor/inventory.js")).htcondorInventory,
  kubernetes: async () => (await import("../kubernetes/inventory.js")).kubernetesInventory,
};

export const FIT_RULES: Record<Scheduler, FitRules> = {
  local: { oneNode: true },
  slurm: slurmFitRules,
  gridengine: gridengineFitRules,
  pbs: {},
  lsf: {},
  flux: {},
  htcondor: htcondorFitRules,
  kubernetes: {},
};
