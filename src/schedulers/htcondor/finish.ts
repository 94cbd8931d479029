import { fullShapeOf } from "../../request/shape.js";
import { MiB } from "../../units/memory.js";
import { ask } from "../kit/control-steps.js";
import type { Finisher } from "../kit/finish.js";
import type { Rendering } from "../kit/render.js";

export const htcondorFinisher: Finisher = {
  firstOnly: /^(hold|deferral_time)$/i,
  placeOptions: /^accounting_group_user$|^\+/i,
  startsOnEachNode: true,

  // A wish, since a demand that no machine meets would wait for ever. The request's own rank is kept.
  avoiding: (rendering, nodes) =>
    rendering.description?.some(([name]) => /^rank$/i.test(name))
      ? rendering
      : withCommand(rendering, "rank", `!stringListMember(Machine, "${nodes.join()}")`),
  async resize(id, request, site) {
    const mebibytes = Math.ceil((fullShapeOf(request).memoryBytesPerNode ?? 0) / MiB);
    const idle = `ClusterId == ${Number(id)} && JobStatus == 1`;
    await ask(site, "condor_qedit", ["-constraint", idle, "RequestMemory", `${mebibytes}`]);
  },
  makesCappedLate: true,
  // Its nodes cannot submit, and no job can wait for another.
  atServer: (rendering) => ({
    ...rendering,
    description: [
      ...(rendering.description ?? []).filter(([name]) => /^(accounting_|batch_name$|\+)/i.test(name)),
      ["universe", "local"],
    ],
  }),
};

function withCommand(rendering: Rendering, name: string, value: string): Rendering {
  return { ...rendering, description: [...(rendering.description ?? []), [name, value]] };
}
