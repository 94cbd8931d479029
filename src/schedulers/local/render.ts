import { FIELDS, type Field } from "../../request/fields.js";
import { lowerWords } from "../../request/values.js";
import { shellLine } from "../../units/shell.js";
import { type Context, gnuOption, leaveOut, optionsFrom, unsupported, type Written } from "../kit/render.js";
import { scriptParts } from "../kit/write-directives.js";

const PLACEMENT: Field[] = ["partition", "account", "qos", "constraint", "requeue", "image"];

/** With no scheduler, the arguments are those of `allot submit`. */
export function renderLocal(context: Context): Written {
  const { request, shape, extras, notes } = context;
  if (shape.nodes > 1) {
    throw unsupported(
      `this machine is one node, not ${shape.nodes}`,
      "ask for one node, or name a scheduler",
    );
  }
  leaveOut(context, PLACEMENT);
  if (extras.size > 0)
    notes.push(`with no scheduler, these options are left out: ${[...extras.keys()].join(", ")}`);
  const fields = FIELDS.filter(
    (field) => ![...PLACEMENT, "extraArgs", "parallelizationMode"].includes(field),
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
