import type { FeatureTest, FitRules } from "../kit/inventory.js";

export const pbsFitRules: FitRules = {
  featureTest,
  constraintForModel(name, { constraint }, { pbs }) {
    if (pbs.dialect === "torque") return undefined;
    return constraint ? `${constraint}&${name}` : name;
  },
};

/** Names and NAME=TEXT that must all hold. Amounts, hosts and what must not hold are not among a node's features. */
function featureTest(constraint: string): FeatureTest | undefined {
  const terms = constraint.split(/[&,:]/).map((term) => term.replace(/=true$/i, ""));
  const isFeature = (term: string): boolean =>
    /^[\w.-]+(=[a-z][\w.-]*)?$/i.test(term) && !/^(host|vnode)=|=false$/i.test(term);
  if (!terms.every(isFeature)) return undefined;
  return (features) => terms.every((term) => features.includes(term));
}
