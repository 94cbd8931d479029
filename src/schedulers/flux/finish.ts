import { ask } from "../kit/control-steps.js";
import { type Finisher, withArgs } from "../kit/finish.js";

export const fluxFinisher: Finisher = {
  warns: { whom: "all" },

  firstOnly: /^(begin-time|dependency)$/,
  placeOptions: /^bank$/,

  hold: {
    add: (rendering) => withArgs(rendering, "--urgency=hold"),
    async release({ id }, site) {
      await ask(
        site,
        "flux",
        ["job", "urgency", id, "default"],
        /inactive|unknown job|resources are allocated/i,
      );
    },
  },
};
