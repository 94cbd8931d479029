import { ask, lastValue } from "../kit/control-steps.js";
import { capIn, type Finisher, withArgs } from "../kit/finish.js";
import { named } from "./control.js";

export const pbsFinisher: Finisher = {
  firstOnly: /^(J|t|h|a|depend)$/,
  arrayCap: (extras) => capIn(lastValue(extras, "J", "t")),
  arrayVariables: { all: /^PBS_ARRAY/, index: ["PBS_ARRAY_INDEX", "PBS_ARRAYID"] },
  placeOptions: /^P$/,

  hold: {
    add: (rendering) => withArgs(rendering, "-h"),
    async release(target, site) {
      await ask(
        site,
        "qrls",
        [named({ ...target, index: undefined })],
        /unknown job id|job has finished|invalid for state/i,
      );
    },
  },
};
