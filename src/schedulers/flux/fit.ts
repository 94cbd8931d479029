import type { FeatureTest, FitRules } from "../kit/inventory.js";

export const fluxFitRules: FitRules = {
  featureTest,
  constraintForModel(name, { constraint }) {
    if (!constraint) return name;
    return featureTest(constraint) ? `${constraint}&${name}` : `(${constraint})&${name}`;
  },
};

/** Properties that must all hold, or with `^` must not. */
function featureTest(constraint: string): FeatureTest | undefined {
  const terms = constraint.trim().split(/\s*[&,\s]\s*/);
  if (!terms.every((term) => /^\^?\w[\w.-]*$/.test(term) && !/^(and|or|not)$/.test(term))) return undefined;
  return (features) =>
    terms.every((term) =>
      term.startsWith("^") ? !features.includes(term.slice(1)) : features.includes(term),
    );
}
