import { basename, join } from "node:path";
import type { BatchControl } from "../../schedulers/kit/control.js";
import { scriptWord } from "../../schedulers/kit/write-directives.js";
import { FINISHERS } from "../../schedulers/tables/finish.js";
import { ROLE } from "../../system/role.js";
import { self } from "../../system/self.js";
import { pickVariables } from "../../units/env.js";
import type { Scheduler } from "../../units/scheduler.js";
import { mayRunAgain } from "../attempts/policy.js";
import { type JobRecord, partTag } from "../record/format.js";
import { runWordsOfPart } from "../record/item-command.js";
import { ID_FILE } from "../record/store.js";
import { ENVIRONMENT_FILE, fragileVariables } from "../record/variables.js";
import type { Backend } from "./backend.js";
import { outputFromFile } from "./file-output.js";
import { schedulerBackend } from "./scheduler/backend.js";
import type { Delivery } from "./scheduler/client-request.js";
import { spoolOf, writeSpoolFile } from "./write-record.js";

const LEAN_NODE_FILE = "node";

/** A scheduler that runs a batch script, on nodes that see the submitter's files. */
export function batchBackend(scheduler: Scheduler, control: BatchControl): Backend {
  const byClient = control.variablesBy === "client";
  const delivery: Delivery = {
    files(prepared) {
      const { record, inherited } = prepared;
      return [
        // A client passes the others on by itself.
        { name: ENVIRONMENT_FILE, text: JSON.stringify(byClient ? fragileVariables(inherited) : inherited) },
        { name: LEAN_NODE_FILE, text: leanNode(), executable: true },
        ...record.parts.map((_, part) => ({
          name: scriptName(record, part),
          text: batchScript(record, spoolOf(prepared), part),
        })),
      ];
    },
    workOf(prepared, part) {
      const { record } = prepared;
      const spool = spoolOf(prepared);
      return {
        work: { original: prepared.spec.script?.text },
        script: { path: join(spool, scriptName(record, part)), text: batchScript(record, spool, part) },
      };
    },
    clientEnv({ record, inherited }, caller) {
      if (!byClient || !record.cleanEnv) return caller;
      return {
        ...inherited,
        ...pickVariables(caller, (name) => Boolean(control.clientDefaults?.test(name))),
      };
    },
    onFirstId(prepared, id) {
      writeSpoolFile(spoolOf(prepared), { name: ID_FILE, text: JSON.stringify({ id }) }, prepared.standIn);
    },
  };
  return {
    ...schedulerBackend(scheduler, control, delivery),
    sharesFiles: true,
    output: outputFromFile,
    async saveOutput() {},
  };
}

/** Most schedulers name a job after its script, so that is named after the command. */
function scriptName(record: JobRecord, part: number): string {
  const name = basename(record.script ?? record.command[0] ?? "")
    .replace(/[^\w.-]/g, "_")
    .slice(0, 60);
  return join(
    partTag(record, part),
    /^[a-z]/i.test(name) && !/^(none|all|template)$/i.test(name) ? name : `job${name}`,
  );
}

/**
 * It holds no directive and none of the caller's variables, so others may see it.
 *
 * A job that is queued during an upgrade runs its old script with the new allot, so every later release takes these calls:
 *
 *     ALLOT_ROLE=supervise ALLOT submit -- SPOOL PART run FLAGS... -- COMMAND...
 *     ALLOT_ROLE=supervise ALLOT submit -- SPOOL PART -- ARGUMENTS...      for a --file script
 *     ALLOT_ROLE=follow-up ALLOT submit -- SPOOL IGNORED...
 *     ALLOT_ROLE=worker ALLOT submit -- SPOOL PART IGNORED...
 *
 * ALLOT is Node and `dist/allot.cjs`, or `allot-bin`, at the paths that they had. SPOOL has `record.json`, and PART is a
 * place in its `parts`. The words keep their placeholders. On Node, ALLOT_NODE names the Node for the tasks' own allot.
 */
function batchScript(record: JobRecord, spool: string, part: number): string {
  const [program = "", ...bundle] = self().direct;
  const run = record.script ? ["--"] : runWordsOfPart(record, part);
  const words = [...bundle, "submit", "--", spool, `${part}`, ...run, ...record.command]
    .map(scriptWord)
    .join(" ");
  // Where a cancel is a KILL, a script that outlives a killed supervisor is what tells the two apart.
  const stays = mayRunAgain(record) && FINISHERS[record.scheduler]?.cancelsOutright;
  const call = (line: string): string => (stays ? `${line}\nexit` : `exec ${line}`);
  const start =
    bundle.length === 0
      ? [call(`${scriptWord(program)} ${words}`)]
      : [
          `export ALLOT_NODE=${scriptWord(program)}`,
          `[ "$(ulimit -v)" -lt 4000000 ] 2>/dev/null && ALLOT_NODE=${scriptWord(join(spool, LEAN_NODE_FILE))}`,
          call(`"$ALLOT_NODE" ${words}`),
        ];
  return ["#!/bin/sh", `export ${ROLE}=${roleOf(record)}`, ...start, ""].join("\n");
}

function roleOf({ followsUp, steering }: JobRecord): string {
  if (followsUp) return "follow-up";
  return steering?.workers ? "worker" : "supervise";
}

/** Under a limit on address space, such as Grid Engine's h_vmem, Node starts only without its compiler. */
function leanNode(): string {
  // Until version 22 it warns about WebAssembly otherwise; later ones have no such flag.
  const quiet = Number.parseInt(process.versions.node, 10) <= 22 ? " --no-expose-wasm" : "";
  return `#!/bin/sh\nexec ${scriptWord(process.execPath)} --jitless --v8-pool-size=1${quiet} "$@"\n`;
}
