import { AllotError, badInput } from "../errors.js";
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
import { collectFailure, type ParsedScript, type Reading } from "./kit/parse.js";
import type { KeptTemplate } from "./kit/parser.js";
import { allMarkers, allParsers, PARSERS } from "./tables/parse.js";

const MOST_NOTES = 50;

const SCRIPTS_READ = new WeakMap<object, ParsedScript>();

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
 * const { request, body, scheduler, original } = parseScript(readFileSync("old.sge"));
 * render(request, { to: "slurm", body, from: scheduler, original }).output;
 */
export function parseScript(source: string | Uint8Array, options: ParseOptions = {}): ParsedScript {
  const { name = "the script", env, cwd } = options;
  if (typeof source !== "string" && !(source instanceof Uint8Array)) {
    throw new AllotError("usage", "parseScript takes a script's text or bytes", {
      hint: "read the file first",
    });
  }
  if (source.length > MAX_FILE_BYTES)
    throw badInput(`${name} is larger than ${showMemory(MAX_FILE_BYTES)}, the most that allot reads`);
  const profile = loadProfile({ name: options.profile, env, cwd });
  const parsed = parseText(
    { name, ...decodeText(source, name) },
    profile,
    options.scheduler && parseScheduler(options.scheduler),
  );
  SCRIPTS_READ.set(parsed.request, parsed);
  return { ...parsed, notes: [...profile.notes, ...parsed.notes] };
}

/** The text that `parseScript` read this request and body from, for a caller that passes on only those. */
export function originalOf(request: object, body: string | undefined): string | undefined {
  const parsed = SCRIPTS_READ.get(request);
  return parsed?.body === body ? parsed?.original : undefined;
}

/** The request in a file; `-` is standard input. */
export function parseFile(
  path: string,
  profile: Profile,
  prefer?: Scheduler | null,
  asItIs = false,
): ParsedScript {
  return parseText(readUserFile(path), profile, prefer, asItIs);
}

/** `asItIs`: it goes to `prefer` with no change of its amounts. If that is its own scheduler, no guess matters. */
export function parseText(
  file: UserFile,
  profile: Profile,
  prefer?: Scheduler | null,
  asItIs = false,
): ParsedScript {
  const { reading, ...parsed } = examine(file, profile, prefer);
  const [first] = reading.failures.toSorted((a, b) => (a.line ?? Infinity) - (b.line ?? Infinity));
  const place = (line: number | null): string => `${file.name}${line ? `, line ${line}` : ""}`;
  if (first) {
    const { code, message, hint } = first.error;
    throw new AllotError(code, `${place(first.line)}: ${message}`, { hint, cause: first.error });
  }
  const isKept =
    asItIs &&
    parsed.scheduler === prefer &&
    parsed.original !== undefined &&
    isScriptDialect(parsed.scheduler);
  const meanings = new Map(reading.mends.map(({ finding, meant }) => [finding, meant]));
  const notes = [
    ...[...reading.findings, ...reading.remarks].map((finding) => {
      // Without this, "would be refused" reads as if the job will be.
      const meant = meanings.get(finding);
      return `${place(finding.line)}: ${finding.message}${meant ? `, so it is read as ${meant}` : ""}`;
    }),
    ...reading.aboutFile,
    ...(isKept ? [] : new Set(reading.notes)),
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
  const reading = emptyReading(profile);
  // What a failed export leaves must not pass for a request that asks for nothing.
  if (text.trim() === "") throw badInput(`${name} is empty`, "check that it is the file you meant");
  const kind = kindOf(text, name, prefer ?? profile.scheduler, reading.aboutFile);
  if (kind === "document") {
    const { notes, ...parsed } = parseDocument(text, name, profile);
    return { ...parsed, reading: { ...reading, notes } };
  }
  if (kind === "local") {
    reading.aboutFile.push(`${name} has no directives, so it asks for nothing`);
    return { request: new Resources(), body: text, scheduler: null, reading };
  }
  const body = within(name, () => PARSERS[kind].parse?.(reading, text) ?? "");
  const request = collectFailure(reading, null, () => requestOf(reading, kind)) ?? new Resources();
  return { request, body: /^(?!#!).*\S/m.test(body) ? body : "", scheduler: kind, original: text, reading };
}

export function emptyReading(profile: Profile): Reading {
  return {
    profile,
    markers: allMarkers(),
    fields: {},
    extras: new Map(),
    open: false,
    cpus: "unsaid",
    aboutFile: [],
    notes: [],
    findings: [],
    remarks: [],
    mends: [],
    failures: [],
  };
}

function requestOf({ fields, extras, open, notes }: Reading, scheduler: Scheduler): Resources {
  const own = Object.fromEntries(
    [...extras].map(([key, value]) => [
      key,
      Array.isArray(value) && value.length === 1 ? String(value[0]) : value,
    ]),
  );
  // Some schedulers can also leave the count open, where nothing is asked of each node.
  const staysOpen = open && !fields.gpusPerNode && !fields.memory;
  const alsoOpen: ExtraArgs = Object.fromEntries(
    allParsers().flatMap(([name, { openNodes }]) => (staysOpen && openNodes ? [[name, openNodes]] : [])),
  );
  if (open || extras.get("nodes") === false) {
    notes.push(
      `the script does not say how many nodes its ${fullShapeOf(fields).tasks} tasks take; where a count is needed it is 1, unless you give one`,
    );
  }
  return new Resources({ ...fields, extraArgs: { ...alsoOpen, [scheduler]: own } });
}

/** For a file that `parseText` has read as this scheduler's. */
export function keptTemplateOf(
  { name, text }: UserFile,
  scheduler: Scheduler,
  profile: Profile,
): KeptTemplate | undefined {
  if (scheduler === "local") return undefined;
  return PARSERS[scheduler].templateOf?.(parseDocuments(text, { name }), name, profile);
}

function parseDocument(text: string, name: string, profile: Profile): ParsedScript {
  const documents = parseDocuments(text, { name });
  for (const parser of Object.values(PARSERS)) {
    const parsed = parser.parseDocuments?.(documents, name, profile);
    if (parsed) return parsed;
  }
  const [data, second] = documents;
  if (data === undefined) throw badInput(`${name} holds no request`, "write one in it, such as cpus: 4");
  if (second !== undefined)
    throw badInput(`${name} holds ${documents.length} documents`, "a request file has one");
  if (typeof data === "string") {
    throw badInput(
      `${name} is neither a request nor a job script`,
      "a script starts with #! or has directives; a request has keys such as cpus",
    );
  }
  return { request: within(name, () => readRequestFile(data)), notes: [], body: "", scheduler: null };
}

/** Whether a file of this dialect is a script that can run as it is, and does not only name a command. */
export function isScriptDialect(scheduler: Scheduler | null): boolean {
  return scheduler === null || scheduler === "local" || PARSERS[scheduler].marker !== undefined;
}
