import type { FitRules } from "../kit/inventory.js";

export const htcondorFitRules: FitRules = { memoryStep: () => 128 };
