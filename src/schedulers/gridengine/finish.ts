import { parseWhole } from "../../units/numbers.js";
import { ask, lastValue } from "../kit/control-steps.js";
import { type Finisher, withArgs } from "../kit/finish.js";

export const gridengineFinisher: Finisher = {
  warns: { whom: "all" },

  firstOnly: /^(t|tc|h|a|hold_jid|hold_jid_ad)$/,
  arrayCap: (extras) => parseWhole(lastValue(extras, "tc") ?? ""),
  arrayVariables: { all: /^SGE_TASK_/, index: ["SGE_TASK_ID"] },
  placeOptions: /^(P|ar)$/,
  cancelsOutright: true,
  addressSpaceLimit: ({ gridengine }) => /^[hs]_(vmem|data)$/.exec(gridengine.memoryComplex)?.[0],

  hold: {
    add: (rendering) => withArgs(rendering, "-h"),
    async release({ id }, site) {
      await ask(site, "qrls", [id], /does not exist/);
    },
  },
  // A wish, since a demand that no host meets would wait for ever.
  avoiding: (rendering, nodes) => withArgs(rendering, "-soft", "-l", `h=!(${nodes.join("|")})`, "-hard"),
  async whyNodesCannotSubmit(site) {
    const hosts = async (list: string): Promise<string[]> =>
      (await ask(site, "qconf", [list])).split(/\s+/).filter(Boolean);
    const submitHosts = await hosts("-ss");
    const barred = (await hosts("-sel")).find((host) => !submitHosts.includes(host));
    return barred && `${barred} is not a submit host`;
  },
};
