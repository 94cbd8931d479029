import { existsSync, lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { AllotError } from "../errors.js";
import { readUserFile } from "../host/user-file.js";
import type { Env } from "../units/env.js";
import { KiB } from "../units/memory.js";
import type { Scheduler } from "../units/scheduler.js";
import { quoted } from "../units/words.js";
import { parseDocuments } from "./documents.js";
import { type Dialects, type Layer, readLayer, USUAL_DIALECTS } from "./profile-format.js";
import { Resources } from "./resources.js";
import { lowerWords, within } from "./values.js";

const MAX_PROFILE_BYTES = 256 * KiB;

/** A site's dialect and defaults, with every setting filled in. */
export interface Profile extends Dialects {
  scheduler: Scheduler | null;
  defaults: Resources;
  /** Shell lines that run before the job's command. */
  setup: string[];
  /** The keys of its sections that a file has set, such as `lsf.memory_unit`. */
  settled: string[];
  /** The files that were read, weakest first. */
  files: string[];
  /** For the user to see: a project's profile that was passed over, or that decides what code runs. */
  notes: string[];
}

export interface ProfileOptions {
  /** A profile's name, or the path of a TOML file. By default `ALLOT_PROFILE`. */
  name?: string;
  env?: Env;
  /** Where the search for a project's profile starts. */
  cwd?: string;
}

/** The system's, the user's and the project's profiles, then the named one; each later one wins. */
export function loadProfile({ name, env = process.env, cwd }: ProfileOptions = {}): Profile {
  const profile = plainProfile();
  const named = name ?? (env.ALLOT_PROFILE || undefined);
  const isPath = named !== undefined && /[/\\]|\.toml$/i.test(named);
  const names = ["profile.toml", ...(named === undefined || isPath ? [] : [`profiles/${named}.toml`])];
  const own = ownDirectories(env);
  const project = projectDirectory(cwd);
  const directories = project ? [...own, project] : own;
  const trusted: string[] = [];
  let found = named === undefined || isPath;

  for (const file of names) {
    for (const directory of directories) {
      const path = join(directory, file);
      if (!existsSync(path)) continue;
      const vouched = directory !== project || trusted.some((root) => holds(root, directory));
      const doubt = vouched ? undefined : doubtAbout(path, directory);
      if (doubt) {
        const remedy = `list ${quoted(dirname(directory))} under trust in your own profile to use it`;
        profile.notes.push(`${path} is passed over, since ${doubt}; ${remedy}`);
        continue;
      }
      found ||= file !== "profile.toml";
      const layer = apply(profile, path);
      if (directory !== project) trusted.push(...(layer.trust ?? []));
      if (!vouched) profile.notes.push(...steering(layer, path));
    }
  }
  if (isPath) apply(profile, resolve(cwd ?? "", named));
  if (found) return profile;
  throw noSuchProfile(String(named), directories, profile.notes);
}

/** What holds where there is no profile at all. */
export function plainProfile(): Profile {
  return {
    ...USUAL_DIALECTS,
    scheduler: null,
    defaults: new Resources(),
    setup: [],
    settled: [],
    files: [],
    notes: [],
  };
}

function apply(profile: Profile, path: string): Layer {
  const [data] = parseDocuments(readUserFile(path, MAX_PROFILE_BYTES).text, { name: path, format: "toml" });
  const layer = within(path, () => readLayer(data));
  profile.files.push(path);
  profile.scheduler = layer.scheduler ?? profile.scheduler;
  profile.defaults = layer.defaults?.withDefaults(profile.defaults) ?? profile.defaults;
  profile.setup = layer.setup ?? profile.setup;
  // A site's patch and a user's both hold.
  const pod = [...profile.kubernetes.pod, ...(layer.dialects.kubernetes?.pod ?? [])];
  for (const name of Object.keys(layer.dialects) as (keyof Dialects)[]) {
    Object.assign(profile, { [name]: { ...profile[name], ...layer.dialects[name] } });
    profile.settled.push(
      ...Object.keys(layer.dialects[name] ?? {}).map((key) => `${name}.${lowerWords(key, "_")}`),
    );
  }
  profile.kubernetes = { ...profile.kubernetes, pod };
  return layer;
}

function ownDirectories(env: Env): string[] {
  const home = env.HOME || env.USERPROFILE;
  const config = [env.XDG_CONFIG_HOME, home && join(home, ".config")].find(
    (path) => path && isAbsolute(path),
  );
  return [`${env.ALLOT_SYSROOT ?? ""}/etc/allot`, ...(config ? [join(config, "allot")] : [])];
}

/** The nearest `.allot` at or above `cwd`. */
function projectDirectory(cwd = ""): string | undefined {
  let directory: string;
  try {
    directory = resolve(cwd);
  } catch {
    return undefined; // The working directory was deleted.
  }
  for (; ; directory = dirname(directory)) {
    if (existsSync(join(directory, ".allot"))) return join(directory, ".allot");
    if (directory === dirname(directory)) return undefined;
  }
}

/** Anyone can leave a `.allot` in /tmp or in a shared folder, and its set-up lines would run as the reader. */
function doubtAbout(path: string, directory: string): string | undefined {
  if (!statSync(path).isFile()) return "it is not a regular file";
  const me = process.getuid?.();
  if (me === undefined) return undefined;
  for (const part of new Set([directory, dirname(path), path])) {
    const target = statSync(part);
    if ([lstatSync(part), target].some(({ uid }) => uid !== me && uid !== 0)) return "another user owns it";
    if (target.mode & 0o002) return "anyone can write to it";
  }
  return undefined;
}

/** A clone belongs to the user, yet someone else wrote it: say when it decides what code runs. */
function steering({ setup, defaults, dialects }: Layer, path: string): string[] {
  const powers = [
    setup?.length && "set-up lines",
    (defaults?.image ?? dialects.kubernetes?.image ?? dialects.kubernetes?.allotImage) && "an image",
    dialects.kubernetes?.pod && "a patch to their pods",
    defaults?.extraArgs && "scheduler options",
  ].filter(Boolean);
  return powers.length > 0 ? [`${path} gives jobs ${powers.join(" and ")}`] : [];
}

function holds(root: string, directory: string): boolean {
  if (!isAbsolute(root) || !existsSync(root)) return false;
  return join(realpathSync(dirname(directory)), "/").startsWith(join(realpathSync(root), "/"));
}

function noSuchProfile(name: string, directories: string[], notes: string[]): AllotError {
  const folders = directories.map((directory) => join(directory, "profiles"));
  const files = folders.flatMap((folder) => (existsSync(folder) ? readdirSync(folder) : []));
  const known = [...new Set(files.flatMap((file) => /^(.*)\.toml$/.exec(file)?.[1] ?? []))].sort();
  const choices =
    known.length > 0 ? `choose from ${known.join(", ")}` : `write it in ${folders.join(" or ")}`;
  return new AllotError("bad-input", `there is no profile ${quoted(name)}`, {
    hint: notes.find((note) => note.includes(`${name}.toml is passed over`)) ?? choices,
  });
}
