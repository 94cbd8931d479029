// All that a pod needs travels with its request: the command, the variables and the frozen code.

import { existsSync } from "node:fs";
import { unsupported } from "../../../errors.js";
import { fullShapeOf } from "../../../request/shape.js";
import { withUnbufferedPython } from "../../../run/unbuffered.js";
import type { PodControl } from "../../../schedulers/kit/control.js";
import { type Carried, POD_PATHS } from "../../../schedulers/kit/pods.js";
import { TITLES } from "../../../units/scheduler.js";
import { shellLine } from "../../../units/shell.js";
import { archiveOf } from "../../freeze/archive.js";
import { frozenTree } from "../../freeze/copy/tree.js";
import { itemsOf, type Part, requestOfPart } from "../../record/format.js";
import { filledCommand, runWordsOfPart } from "../../record/item-command.js";
import type { PreparedSubmission } from "../backend.js";
import type { Delivery } from "../scheduler/client-request.js";
import { spoolOf } from "../write-record.js";

/** What a pod's command has beside the user's words. */
const COMMAND_OVERHEAD_BYTES = 120;

export function podDelivery(control: PodControl): Delivery {
  return {
    files: () => [],
    workOf: (prepared, part) => workOf(control, prepared, part),
    clientEnv: (_prepared, caller) => caller,
    longestCommand({ spec, command }) {
      const sizes =
        spec.sweep?.entries.map((entry) => Buffer.byteLength(shellLine(filledCommand(command, entry)))) ?? [];
      return sizes.reduce((most, size) => Math.max(most, size), 0) + COMMAND_OVERHEAD_BYTES;
    },
  };
}

function workOf(
  control: PodControl,
  prepared: PreparedSubmission,
  number: number,
): ReturnType<Delivery["workOf"]> {
  const { record, spec } = prepared;
  const { script, sweep } = spec;
  if (script && (sweep || record.command.length > 0)) {
    throw unsupported(
      `on ${TITLES[record.scheduler]} a script takes no arguments`,
      "give it as the command, and add --freeze or put it in the image",
    );
  }
  const part = record.parts[number] as Part;
  const { archive, intoCopy, variables } = codeOf(prepared);
  // By its path, since the set-up lines' shell may reset PATH.
  const allot = record.site.settings.allotImage ? `${POD_PATHS.programs}/allot` : "allot";
  const run = [allot, ...runWordsOfPart(record, number)];
  const commands = itemsOf(part).map((item) => {
    const entry = sweep?.entries[item - 1];
    const words = filledCommand(record.command, entry).map(intoCopy);
    return [...(entry ? ["env", `ALLOT_ITEM=${item}`] : []), ...run, ...words];
  });
  const request = requestOfPart(record, number);
  const { timeSeconds, gpusPerNode } = fullShapeOf(request);
  const { tag, finishing = {}, frozen } = record;
  const carried: Carried = {
    commands,
    variables: withUnbufferedPython(variables),
    code: archive,
    isScript: script !== null,
    order: {
      tag,
      request: { signal: request.signal, requeue: request.requeue },
      finishing,
      timeSeconds,
      gpus: gpusPerNode,
      frozen: frozen && { root: frozen.root, directory: frozen.directory },
    },
  };
  const command = part.array ? control.arrayCommand : commands[0];
  return { work: script ? { body: intoCopy(script.text) } : { command }, carried };
}

interface CarriedCode {
  archive: Buffer | undefined;
  /** Leads the paths of frozen files into the pod's copy. */
  intoCopy(text: string): string;
  variables: Record<string, string>;
}

/** The code is read from the record, so a dry run shows none. */
function codeOf(prepared: PreparedSubmission): CarriedCode {
  const { frozen, variables } = prepared.record;
  const spool = spoolOf(prepared);
  if (!frozen || !existsSync(spool)) return { archive: undefined, intoCopy: (text) => text, variables };
  const { paths } = frozenTree(spool, frozen, frozen.root);
  const copyRoot = POD_PATHS.copy + frozen.root;
  return {
    archive: archiveOf(spool),
    intoCopy: (text) => paths.redirected(text, copyRoot),
    variables: paths.redirectedVariables(variables, copyRoot) as Record<string, string>,
  };
}
