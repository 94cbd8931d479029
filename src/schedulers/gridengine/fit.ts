import type { FitRules } from "../kit/inventory.js";
import { dividesAmongSlots } from "./options.js";

export const gridengineFitRules: FitRules = {
  memoryStep: (cpus, { gridengine }) => (gridengine.memoryPerSlot ? cpus : 1),
  canPair: (gpus, cpus, { gridengine }) => !gridengine.gpuPerSlot || dividesAmongSlots(gpus, cpus),
};
