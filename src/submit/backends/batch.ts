// What is sent for one part of a submission. `--dry-run` prints these same texts.

import { basename, join } from "node:path";
import { Resources } from "../../request/resources.js";
import { type ClientRequest, hasEnded, type Target } from "../../schedulers/kit/control.js";
import { unsupported, type Work } from "../../schedulers/kit/render.js";
import { scriptWord } from "../../schedulers/kit/write-directives.js";
import { SWEEP_SCRIPT } from "../../schedulers/kubernetes/control.js";
import { renderFor } from "../../schedulers/render.js";
import { self } from "../../system/self.js";
import type { PreparedSubmission } from "../prepare.js";
import { itemsOf, type JobRecord, type Part, partTag } from "../record/format.js";
import { runWords } from "../record/item-command.js";
import { recordDirectory } from "../record/store.js";
import { itemsIn } from "../record/submission.js";
import { ROLE } from "../record/variables.js";
import { withoutOwn } from "../requests.js";
import { fillTemplate } from "../sweep/template.js";
import { isHeld } from "./scheduler/ask.js";

export const LEAN_NODE_FILE = "node";

export function spoolOf({ record, state }: PreparedSubmission): string {
  return record.spool ?? recordDirectory(state, record.tag);
}

/** Most schedulers name a job after its script, so that is named after the command. */
export function scriptName(record: JobRecord, part: number): string {
  const name = basename(record.script ?? record.command[0] ?? "")
    .replace(/[^\w.-]/g, "_")
    .slice(0, 60);
  return join(
    partTag(record, part),
    /^[a-z]/i.test(name) && !/^(none|all|template)$/i.test(name) ? name : `job${name}`,
  );
}

/** `idOf` gives the id of an earlier part. */
export function orderOf(
  draft: PreparedSubmission,
  number: number,
  idOf: (part: number) => string,
): ClientRequest {
  const { record, control, wish } = draft;
  const part = record.parts[number] as Part;
  const [tag, items] = [partTag(record, number), itemsOf(part)];
  const asked = withoutOwn(new Resources(record.requests[part.request]), record.scheduler);
  const request = control?.name ? asked.update({ name: control.name(asked.name, tag) }) : asked;
  const isArray = part.array && record.kind === "sweep";

  let carried: ClientRequest["carried"];
  let work: Work = {};
  if (control?.variablesBy === "none") {
    if (wish.script && (wish.sweep || record.command.length > 0)) {
      throw unsupported(
        "on Kubernetes a script takes no arguments",
        "put it in the image, and give it as the command",
      );
    }
    const commands = items.map((item) => {
      const entry = wish.sweep?.entries[item - 1];
      const words = [
        "allot",
        ...runWords(record, request),
        ...(entry ? fillTemplate(record.command, entry) : record.command),
      ];
      return entry ? ["env", `ALLOT_ITEM=${item}`, ...words] : words;
    });
    carried = { commands, variables: record.variables };
    work = wish.script
      ? { body: wish.script.text }
      : { command: isArray ? ["/bin/sh", SWEEP_SCRIPT] : commands[0] };
  }
  const waits = control?.waitsFor !== "nothing";
  const behind =
    part.behind === null ? [] : [{ id: idOf(part.behind), array: record.parts[part.behind]?.array ?? false }];
  return {
    rendering: renderFor(request, record.scheduler, wish.profile, work),
    tag,
    script: join(spoolOf(draft), scriptName(record, number)),
    log: join(spoolOf(draft), "logs", tag),
    cwd: record.cwd,
    array: isArray ? { size: items.length, maxRunning: part.maxRunning ?? undefined } : undefined,
    ownArray: record.kind === "array",
    carried,
    afterSuccess: waits ? awaited(draft) : [],
    afterEnd: waits ? behind : [],
    held: isHeld(draft, number),
  };
}

/** What has not ended of the jobs that come first. The scheduler may have forgotten the rest. */
function awaited({ after }: PreparedSubmission): Target[] {
  return after.flatMap((selection) => {
    const open = itemsIn(selection).filter(({ outcome }) => !hasEnded(outcome.state));
    const targets = [...new Set(open.map(({ part }) => part))].flatMap(
      (part) => selection.submission.targetOf(part) ?? [],
    );
    return selection.item === null
      ? targets
      : targets.map((target) => ({ ...target, index: open[0]?.index }));
  });
}

/** It holds no directive and none of the caller's variables, so others may see it. */
export function batchScript(draft: PreparedSubmission, number: number): string {
  const { record } = draft;
  const spool = spoolOf(draft);
  const [program = "", ...bundle] = self().direct;
  const run = record.script
    ? ["--"]
    : runWords(record, record.requests[record.parts[number]?.request ?? 0] ?? {});
  const words = [...bundle, "submit", "--", spool, `${number}`, ...run, ...record.command]
    .map(scriptWord)
    .join(" ");
  const start =
    bundle.length === 0
      ? [`exec ${scriptWord(program)} ${words}`]
      : [
          `export ALLOT_NODE=${scriptWord(program)}`,
          `[ "$(ulimit -v)" -lt 4000000 ] 2>/dev/null && ALLOT_NODE=${scriptWord(join(spool, LEAN_NODE_FILE))}`,
          `exec "$ALLOT_NODE" ${words}`,
        ];
  return ["#!/bin/sh", `export ${ROLE}=supervise`, ...start, ""].join("\n");
}

/** Under a limit on address space, such as Grid Engine's h_vmem, Node starts only without its compiler. */
export function leanNode(): string {
  // Until version 22 it warns about WebAssembly otherwise; later ones have no such flag.
  const quiet = Number.parseInt(process.versions.node, 10) <= 22 ? " --no-expose-wasm" : "";
  return `#!/bin/sh\nexec ${scriptWord(process.execPath)} --jitless --v8-pool-size=1${quiet} "$@"\n`;
}
