// From a spec's requests to those that a scheduler is asked for.

import { unsupported } from "../errors.js";
import { plan } from "../plan/plan.js";
import type { Spell } from "../request/fields.js";
import { type GivenRequest, mergeRequest } from "../request/given.js";
import { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import type { OwnOptions } from "../schedulers/kit/control.js";
import { groupBy } from "../units/group.js";
import type { Backend } from "./backends/backend.js";
import type { RunChoices } from "./record/format.js";
import { filledCommand, runOptionsOf } from "./record/item-command.js";
import type { JobSpec } from "./record/spec.js";

/** The items that have one request, and so go in one array. */
export interface RequestGroup {
  request: Resources;
  /** Numbered from 1. */
  items: number[];
}

/** `command` has its placeholders. What merging dropped is added to `notes`. */
export function groupRequests(
  spec: JobSpec,
  command: readonly string[],
  spell: Spell | undefined,
  notes: string[],
): RequestGroup[] {
  const { requests, sweep, fileRequest, defaults } = spec;
  const numbers = sweep?.only ?? sweep?.entries.map((_, at) => at + 1) ?? [1];
  const givenOf = (item: number): GivenRequest => requests[item - 1] ?? (requests[0] as GivenRequest);
  const sample = filledCommand(command, sweep?.entries[(numbers[0] ?? 1) - 1]);
  const alike = groupBy(numbers, (item) => (requests.length > 1 ? JSON.stringify(givenOf(item)) : ""));
  return [...alike.values()].map((items) => {
    const merged = mergeRequest(givenOf(items[0] ?? 1), fileRequest, defaults, spell);
    notes.push(...merged.notes);
    return {
      request: spec.script ? merged.request : withFrameworkTasks(merged.request, spec.run, sample),
      items,
    };
  });
}

/** A record has one directory, output and array for all of its items. */
export function commonOwnOptions(
  groups: readonly RequestGroup[],
  backend: Backend,
  file: JobSpec["fileOptions"] = {},
): OwnOptions {
  const all = groups.map(({ request }): OwnOptions => {
    const own = backend.ownOptions(request);
    const { output = file.output, errors = file.errors, cwd = file.cwd, indices = file.indices } = own;
    return { ...own, output, errors, cwd, indices, appends: own.appends || file.appends };
  });
  const subjects = {
    cwd: "directory",
    output: "output",
    errors: "error file",
    shell: "shell",
    indices: "array",
  } as const;
  for (const [key, subject] of Object.entries(subjects) as [keyof typeof subjects, string][]) {
    if (new Set(all.map((own) => JSON.stringify(own[key]))).size === 1) continue;
    throw unsupported(
      `the items' extra options differ in their ${subject}, and a sweep has one for all`,
      "submit a sweep for each, or let the command choose by a placeholder",
    );
  }
  const union = (key: "drop" | "sets"): string[] => [...new Set(all.flatMap((own) => own[key] ?? []))];
  return { ...all[0], drop: union("drop"), sets: union("sets") };
}

/**
 * Plans the job now, so that what `allot run` would refuse is refused before the wait. Where a framework
 * makes more tasks than the request names, the scheduler is asked for them: each needs a CPU.
 */
function withFrameworkTasks(request: Resources, choices: RunChoices, command: readonly string[]): Resources {
  const [node] = plan({ ...runOptionsOf(choices, request), request, command, env: {} }).nodes;
  const shape = fullShapeOf(request);
  if (!node || request.tasks || request.tasksPerNode || node.tasks === shape.tasksPerNode) return request;
  const { cpus, gpus, ...rest } = request.toJSON();
  return new Resources({
    ...rest,
    nodes: shape.nodes,
    tasksPerNode: node.tasks,
    cpusPerNode: request.cpusPerNode ?? cpus,
    gpusPerNode: request.gpusPerNode ?? gpus,
  });
}
