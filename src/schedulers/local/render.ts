import { unsupported } from "../../errors.js";
import { FIELDS } from "../../request/fields.js";
import { lowerWords } from "../../request/values.js";
import { shellLine } from "../../units/shell.js";
import {
  type Context,
  gnuOption,
  optionsFrom,
  type Renderer,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { scriptParts } from "../kit/write-directives.js";

export const localRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "noted",
    account: "noted",
    qos: "noted",
    constraint: "noted",
    exclusive: "written",
    requeue: "noted",
    signal: "written",
    image: "noted",
  },
  render: renderLocal,
};

/** With no scheduler, the arguments are those of `allot submit`. */
function renderLocal(context: Context): Written {
  const { request, shape, extras, notes } = context;
  if (shape.nodes > 1) {
    throw unsupported(
      `this machine is one node, not ${shape.nodes}`,
      "ask for one node, or name a scheduler",
    );
  }
  if (extras.size > 0)
    notes.push(`with no scheduler, these options are left out: ${[...extras.keys()].join(", ")}`);
  const fields = FIELDS.filter(
    (field) =>
      localRenderer.fields[field] === "written" && field !== "extraArgs" && field !== "parallelizationMode",
  );
  const args = optionsFrom(
    fields.map((field) => [
      lowerWords(field),
      request[field] === true || (request[field] !== false && request[field]?.toString()),
    ]),
    gnuOption,
  ).flat();
  return {
    args,
    directives: () => `${shellLine(args)}\n`,
    script() {
      const { shebang, text } = scriptParts(context);
      if (args.length > 0)
        notes.push(`a plain script holds no request; give allot submit ${shellLine(args)}`);
      return `${shebang}\n${text}`;
    },
  };
}
