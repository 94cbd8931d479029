import { extrasFor } from "../../request/extras.js";
import type { FeatureTest, FitRules } from "../kit/inventory.js";

export const slurmFitRules: FitRules = {
  featureTest,
  asksAllMemory: ({ extraArgs }) => String(extrasFor(extraArgs, "slurm").get("mem")) === "0",
  addsCpusForMemory: true,
  constraintForModel(name, { constraint }, { slurm }) {
    if (slurm.gpuTypeAs === "constraint") return undefined;
    return constraint ? `${constraint}&${name}` : name;
  },
};

/**
 * Slurm's `a&b`, `a,b`, `a|b` and `(a|b)&c` as a test of one node's features. `undefined` for the forms
 * that speak of several nodes at once, such as `[rack1|rack2]` and `big*2`.
 */
function featureTest(constraint: string): FeatureTest | undefined {
  const name = String.raw`[\w.=:+/-]+`;
  const term = String.raw`(?:${name}|\(${name}(?:[&|,]${name})*\))`;
  if (!new RegExp(`^${term}(?:[&|,]${term})*$`).test(constraint)) return undefined;
  // Slurm gives & no precedence over |, and works from the left.
  const holds = (text: string, features: readonly string[]): boolean => {
    let result = true;
    for (const [, joint, group, feature = ""] of text.matchAll(/([&|,]?)(?:\(([^)]*)\)|([^&|,]+))/g)) {
      const has = group ? holds(group, features) : features.includes(feature);
      result = joint === "|" ? result || has : result && has;
    }
    return result;
  };
  return (features) => holds(constraint, features);
}
