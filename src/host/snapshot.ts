import type { Probe } from "./probe.js";
import type { Host } from "./types.js";

/** Lies at the top of a snapshot. Where a sysroot has one, it stands for the variables and commands too. */
export const SNAPSHOT_FILE = "/allot-snapshot.json";
export const SNAPSHOT_VERSION = 1;

/** What `SNAPSHOT_FILE` holds. Later releases read it. */
export interface Snapshot {
  version: number;
  /** Those that detection read and found set, and no other. */
  variables: Record<string, string>;
  /** By the command's words, joined with spaces. */
  commands: Record<string, Probe>;
}

/** What detection saw. */
export interface Recording extends Snapshot {
  files: Map<string, string>;
  /** The entries of each directory that was listed. */
  entries: Set<string>;
}

export function record(host: Host): { host: Host; recording: Recording } {
  const recording: Recording = {
    version: SNAPSHOT_VERSION,
    variables: {},
    commands: {},
    files: new Map(),
    entries: new Set(),
  };
  const recorder: Host = {
    ...host,
    env(name) {
      const value = host.env(name);
      if (value !== undefined) recording.variables[name] = value;
      return value;
    },
    read(path, options) {
      const text = host.read(path, options);
      if (text !== undefined) recording.files.set(path, text);
      return text;
    },
    exists(path) {
      const exists = host.exists(path);
      if (exists) recording.entries.add(path);
      return exists;
    },
    list(path) {
      const names = host.list(path);
      for (const name of names) recording.entries.add(`${path}/${name}`);
      return names;
    },
    reachable(path) {
      const reachable = host.reachable(path);
      if (reachable) recording.files.set(path, "");
      return reachable;
    },
    probe(command, args, keeping) {
      const answer = host.probe(command, args, keeping);
      recording.commands[[command, ...args].join(" ")] = answer;
      return answer;
    },
  };
  return { host: recorder, recording };
}

/** `undefined` if the text is not a snapshot that this version can read. */
export function replay(host: Host, text: string): Host | undefined {
  let snapshot: Partial<Snapshot> | null;
  try {
    snapshot = JSON.parse(text);
  } catch {
    return undefined;
  }
  const { version, variables, commands } = snapshot ?? {};
  if (version !== SNAPSHOT_VERSION || !variables || !commands) return undefined;
  return {
    ...host,
    env: (name) => (Object.hasOwn(variables, name) ? String(variables[name]) : undefined),
    // A device that was there but could not be opened is saved as a directory.
    reachable: (path) => host.read(path, { mayBeDenied: true }) !== undefined && host.reachable(path),
    probe: (command, args) =>
      commands[[command, ...args].join(" ")] ?? {
        ok: false,
        reason: `${command} is not in the snapshot`,
        missing: true,
      },
  };
}
