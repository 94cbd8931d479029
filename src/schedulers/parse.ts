import { AllotError } from "../errors.js";
import { decodeText, MAX_FILE_BYTES, readUserFile, type UserFile } from "../host/user-file.js";
import { parseDocuments } from "../request/documents.js";
import type { ExtraArgs } from "../request/extras.js";
import { readRequestFile } from "../request/file.js";
import { loadProfile, type Profile, type ProfileOptions } from "../request/profile.js";
import { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import { within } from "../request/values.js";
import { showMemory } from "../units/memory.js";
import { parseScheduler, type Scheduler } from "../units/scheduler.js";
import { kindOf } from "./file-kind.js";
import { parseGridEngine } from "./gridengine/parse.js";
import { parseHtcondor } from "./htcondor/parse.js";
import { bad, collectFailure, type Reading } from "./kit/parse.js";
import { unsupported } from "./kit/render.js";
import { isManifest, parseManifest } from "./kubernetes/parse.js";
import { parseLsf } from "./lsf/parse.js";
import type { ParsedScript } from "./parsed.js";
import { parsePbs } from "./pbs/parse.js";
import { parseSlurm } from "./slurm/parse.js";

/** Each fills in a reading, and returns the body. */
const PARSERS: Partial<Record<Scheduler, (reading: Reading, text: string) => string>> = {
  slurm: parseSlurm,
  gridengine: parseGridEngine,
  pbs: parsePbs,
  lsf: parseLsf,
  htcondor: parseHtcondor,
};

const MOST_NOTES = 50;

/**
 * How to read a script.
 *
 * @example
 * const options: ParseOptions = { name: "job.sh", scheduler: "pbs" };
 */
export interface ParseOptions extends Omit<ProfileOptions, "name"> {
  /** What messages call the text. If it ends in .toml, .yaml or .json, that is its format. */
  name?: string;
  /** Whose directives to read, in a script that has several schedulers'. */
  scheduler?: Scheduler;
  /** A profile's name or path, for the site's dialect. Its defaults are not applied. */
  profile?: string;
}

/**
 * Reads the request in a job script, an HTCondor submit file, a Kubernetes manifest, or TOML, YAML or JSON.
 *
 * @example
 * const { request, body, scheduler } = parseScript(readFileSync("old.sge"));
 * render(request, { to: "slurm", body, from: scheduler }).output;
 */
export function parseScript(source: string | Uint8Array, options: ParseOptions = {}): ParsedScript {
  const { name = "the script", env, cwd } = options;
  if (typeof source !== "string" && !(source instanceof Uint8Array)) {
    throw new AllotError("usage", "parseScript takes a script's text or bytes", {
      hint: "read the file first",
    });
  }
  if (source.length > MAX_FILE_BYTES)
    throw bad(`${name} is larger than ${showMemory(MAX_FILE_BYTES)}, the most that allot reads`);
  const profile = loadProfile({ name: options.profile, env, cwd });
  const parsed = parseText(
    { name, ...decodeText(source, name) },
    profile,
    options.scheduler && parseScheduler(options.scheduler),
  );
  return { ...parsed, notes: [...profile.notes, ...parsed.notes] };
}

/** The request in a file; `-` is standard input. */
export function parseFile(path: string, profile: Profile, prefer?: Scheduler | null): ParsedScript {
  return parseText(readUserFile(path), profile, prefer);
}

export function parseText(file: UserFile, profile: Profile, prefer?: Scheduler | null): ParsedScript {
  const { reading, ...parsed } = examine(file, profile, prefer);
  const [first] = reading.failures.toSorted((a, b) => (a.line ?? Infinity) - (b.line ?? Infinity));
  const place = (line: number | null): string => `${file.name}${line ? `, line ${line}` : ""}`;
  if (first) {
    const { code, message, hint } = first.error;
    throw new AllotError(code, `${place(first.line)}: ${message}`, { hint, cause: first.error });
  }
  const notes = [
    ...reading.findings.map(({ line, message }) => `${place(line)}: ${message}`),
    ...new Set(reading.notes),
  ];
  const more = notes.length > MOST_NOTES ? [`and ${notes.length - MOST_NOTES} more; see allot check`] : [];
  return { ...parsed, notes: [...notes.slice(0, MOST_NOTES), ...more] };
}

/** Reads as much as it can. `request` is to be trusted only if there are no failures. */
export function examine(
  { name, text }: UserFile,
  profile: Profile,
  prefer?: Scheduler | null,
): Omit<ParsedScript, "notes"> & { reading: Reading } {
  const reading: Reading = {
    profile,
    fields: {},
    extras: new Map(),
    open: false,
    notes: [],
    findings: [],
    failures: [],
  };
  // What a failed export leaves must not pass for a request that asks for nothing.
  if (text.trim() === "") throw bad(`${name} is empty`, "check that it is the file you meant");
  const kind = kindOf(text, name, prefer ?? profile.scheduler, reading.notes);
  if (kind === "document") {
    const { notes, ...parsed } = parseDocument(text, name, profile);
    return { ...parsed, reading: { ...reading, notes } };
  }
  if (kind === "local") {
    reading.notes.push(`${name} has no directives, so it asks for nothing`);
    return { request: new Resources(), body: text, scheduler: null, reading };
  }
  const parse = PARSERS[kind];
  if (!parse)
    throw unsupported(
      `${name}: allot writes Flux's directives, but does not read them`,
      "give the request as flags",
    );
  const body = within(name, () => parse(reading, text));
  const request = collectFailure(reading, null, () => requestOf(reading, kind)) ?? new Resources();
  return { request, body: /^(?!#!).*\S/m.test(body) ? body : "", scheduler: kind, reading };
}

function requestOf({ fields, extras, open, notes }: Reading, scheduler: Scheduler): Resources {
  const own = Object.fromEntries(
    [...extras].map(([key, value]) => [
      key,
      Array.isArray(value) && value.length === 1 ? String(value[0]) : value,
    ]),
  );
  // Slurm and LSF can also leave the count open, where nothing is asked of each node.
  const alsoOpen: ExtraArgs =
    open && !fields.gpusPerNode && !fields.memory ? { slurm: { nodes: false }, lsf: { span: false } } : {};
  if (open || extras.get("nodes") === false) {
    notes.push(
      `the script does not say how many nodes its ${fullShapeOf(fields).tasks} tasks take; where a count is needed it is 1, unless you give one`,
    );
  }
  return new Resources({ ...fields, extraArgs: { ...alsoOpen, [scheduler]: own } });
}

function parseDocument(text: string, name: string, profile: Profile): ParsedScript {
  const documents = parseDocuments(text, { name });
  if (isManifest(documents)) return parseManifest(documents, { name, profile });
  const [data, second] = documents;
  if (data === undefined) throw bad(`${name} holds no request`, "write one in it, such as cpus: 4");
  if (second !== undefined)
    throw bad(`${name} holds ${documents.length} documents`, "a request file has one");
  if (typeof data === "string") {
    throw bad(
      `${name} is neither a request nor a job script`,
      "a script starts with #! or has directives; a request has keys such as cpus",
    );
  }
  return { request: within(name, () => readRequestFile(data)), notes: [], body: "", scheduler: null };
}
