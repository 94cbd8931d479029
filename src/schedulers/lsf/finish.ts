import { ask, lastValue } from "../kit/control-steps.js";
import { capIn, type Finisher, withArgs } from "../kit/finish.js";

export const lsfFinisher: Finisher = {
  warns: { whom: "all" },

  firstOnly: /^(array|H|b|w|ti)$/,
  arrayCap: (extras) => capIn(lastValue(extras, "array")),
  arrayVariables: { all: /^LSB_JOBINDEX/, index: ["LSB_JOBINDEX"] },
  placeOptions: /^(G|U|app|sla|clusters)$/,

  hold: {
    add: (rendering) => withArgs(rendering, "-H"),
    async release({ id }, site) {
      await ask(site, "bresume", [id], /already finished|no matching job|not (in a )?suspended/i);
    },
  },
};
