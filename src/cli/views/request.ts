import { AllotError } from "../../errors.js";
import { formatRequestFile, REQUEST_FORMATS, type RequestFormat } from "../../request/file.js";
import type { Resources } from "../../request/resources.js";
import { type Shape, shapeOf } from "../../request/shape.js";
import { FORMS, type Form, renderAs } from "../../schedulers/render.js";
import { showMemory } from "../../units/memory.js";
import type { Scheduler } from "../../units/scheduler.js";
import { formatTime } from "../../units/time.js";
import type { Call, Flag } from "../command.js";
import { type RequestCall, TO_FLAG } from "../flags/request.js";
import { print, printJson, sayNotes, table } from "../output.js";

/** The flags that choose how a request is printed. */
export const OUTPUT_FLAGS = {
  ...TO_FLAG,
  format: { value: "FORM", help: "what to print", choices: [...FORMS, ...REQUEST_FORMATS] },
} satisfies Record<string, Flag>;

/** What `allot request --json` prints. */
export interface RequestReport {
  scheduler: Scheduler | null;
  request: Resources;
  shape: Shape;
  /** The submit program's arguments, where there are any. */
  args: string[];
  output: string;
  notes: string[];
}

/** A request in the form that `--format` names. With no scheduler, its shape is the output. */
export function reportRequest(
  format: string | undefined,
  { request, profile, to, file, notes }: Omit<RequestCall, "own">,
  command?: readonly string[],
): RequestReport {
  const shape = shapeOf(request);
  const report = { scheduler: to, request, shape, args: [], notes };
  if (REQUEST_FORMATS.some((name) => name === format)) {
    const lost =
      command?.length || file?.body ? ["a request file holds no command, so that is left out"] : [];
    return {
      ...report,
      output: formatRequestFile(request, format as RequestFormat),
      notes: [...notes, ...lost],
    };
  }
  if (to) {
    const work = {
      command,
      body: file?.body,
      from: file?.scheduler,
      original: file?.original,
      format: format as Form | undefined,
    };
    const rendered = renderAs(request, to, profile, work);
    return { ...rendered, notes: [...notes, ...rendered.notes] };
  }
  if (format === undefined && !command?.length) return { ...report, output: shapeTable(shape) };
  throw new AllotError("usage", `${format ? `--format ${format}` : "a script"} needs a scheduler`, {
    hint: "add --to SCHEDULER, or set scheduler in a profile",
  });
}

/** The output and its notes; with `--json`, the whole report and whatever `more` holds. */
export function printRequest(call: Call, report: RequestReport, more: Record<string, unknown> = {}): void {
  if (call.has("json")) {
    printJson({ ...report, ...more });
    return;
  }
  print(report.output);
  sayNotes(report.notes);
}

function shapeTable(shape: Shape): string {
  const unset = "the site's default";
  return table([
    ["Nodes", `${shape.nodes}`],
    ["Tasks", `${shape.tasks}`],
    ["CPUs per task", `${shape.cpusPerTask}`],
    ["GPUs per node", `${shape.gpusPerNode}`],
    ["Memory per node", shape.memoryBytesPerNode ? showMemory(shape.memoryBytesPerNode) : unset],
    ["Time", shape.timeSeconds ? formatTime(shape.timeSeconds) : unset],
    ["Partition", shape.partition ?? unset],
  ]);
}
