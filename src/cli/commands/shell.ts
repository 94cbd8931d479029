import { unsupported, usageError } from "../../errors.js";
import type { Resources } from "../../request/resources.js";
import { countsTasks, fullShapeOf } from "../../request/shape.js";
import { runSession } from "../../run/session.js";
import type { RunOptions } from "../../run/types.js";
import { findScheduler } from "../../schedulers/find.js";
import { renderFor } from "../../schedulers/render.js";
import { afterSetup, runWords } from "../../submit/record/item-command.js";
import { attendClient, interactiveOf, sessionCall } from "../../submit/session.js";
import { shellLine } from "../../units/shell.js";
import type { Call, Command } from "../command.js";
import { CARD_FLAGS, gpuIdsFlag } from "../flags/lease.js";
import {
  COMMON_FIELDS,
  REQUEST_FLAGS,
  readRequest,
  SITE_FIELDS,
  TASK_FIELDS,
  TO_FLAG,
} from "../flags/request.js";
import { print, say, sayNotes } from "../output.js";

const { requeue: _requeue, signal: _signal, ...SESSION_FLAGS } = REQUEST_FLAGS;

export const shellCommand: Command = {
  summary: "Open a shell inside a new job",
  usage: "[FLAGS] [-- COMMAND...]",
  details: `
It waits until the job starts; with no scheduler, until its GPUs are free. COMMAND runs in place
of the shell. Leaving ends the job and all that it started.`,
  flags: {
    ...SESSION_FLAGS,
    ...TO_FLAG,
    ...CARD_FLAGS,
    "dry-run": { help: "print what would be run, and run nothing" },
  },
  groups: {
    Common: [...COMMON_FIELDS, "file", "dry-run"],
    "Several tasks or nodes": TASK_FIELDS,
    "Choosing GPUs": ["gpu-type", ...Object.keys(CARD_FLAGS)],
    "The scheduler": ["to", ...SITE_FIELDS],
  },
  takesCommand: true,
  passesStatus: true,
  examples: ["allot shell --gpus 1 --time 2h", "allot shell --gpus 1 --time 4h -- jupyter lab --no-browser"],
  async run(call) {
    const { env, args } = call;
    const { request, profile, notes } = await readRequest(call);
    const { scheduler, notes: choiceNotes } = findScheduler({ to: call.text("to"), profile, env });
    // Before the request is judged, or the user would mend it only to be refused.
    if (scheduler !== "local") interactiveOf(scheduler);
    const rendering = renderFor(request, scheduler, profile);
    const shell = env.SHELL || "/bin/sh";
    sayNotes([...notes, ...choiceNotes, ...rendering.notes]);
    if (scheduler === "local")
      return onThisMachine(call, request, afterSetup(rendering, args.length > 0 ? args : [shell]));

    const chooser = Object.keys(CARD_FLAGS).find(call.has);
    if (chooser)
      throw unsupported(
        `--${chooser} chooses among this machine's GPUs, but ${scheduler} chooses a job's`,
        "ask for a model with --gpu-type, or add --to local",
      );
    const words = sessionCall(scheduler, rendering, args, shell, env);
    return start(call, words, () => attendClient(scheduler, words, env));
  },
};

function onThisMachine(call: Call, request: Resources, command: readonly string[]): Promise<number> | number {
  const { cpusPerNode, memoryBytesPerNode, timeSeconds } = fullShapeOf(request);
  const [gpuIds, gpuMemory] = [gpuIdsFlag(call), call.text("gpu-memory")];
  const gpus = request.gpus ?? request.gpusPerNode ?? (gpuIds ? "all" : gpuMemory ? 1 : 0);
  const countsCpus =
    countsTasks(request) || (request.cpus ?? request.cpusPerNode ?? request.cpusPerTask) !== undefined;
  const options: RunOptions = {
    cpus: countsCpus ? cpusPerNode : undefined,
    gpus,
    ...(gpus !== 0 && { gpuType: request.gpuType, gpuIds, gpuMemory }),
  };
  if (memoryBytesPerNode || request.exclusive)
    sayNotes(["with no scheduler, a shell holds only its GPUs, and neither memory nor the machine"]);
  const [, ...flags] = runWords(options);
  const words = ["allot", "run", ...(timeSeconds ? ["--time", `${timeSeconds}s`] : []), ...flags, ...command];
  const limited = { ...options, timeSeconds: timeSeconds ?? undefined, onMessage: say };
  return start(call, words, () => runSession(command, limited, call.env));
}

function start(
  call: Call,
  words: readonly string[],
  attend: () => Promise<number>,
): Promise<number> | number {
  if (call.has("dry-run")) {
    print(`${shellLine(words)}\n`);
    return 0;
  }
  if (!(require("node:tty") as typeof import("node:tty")).isatty(0))
    throw usageError("allot shell needs a terminal", "in a script, use allot run or allot submit --wait");
  return attend();
}
