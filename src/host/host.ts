import { accessSync, constants, existsSync, readdirSync, readFileSync } from "node:fs";
import { AllotError, errno } from "../errors.js";
import type { Env } from "../units/env.js";
import { quoted } from "../units/words.js";
import { keptProbe } from "./kept-probe.js";
import { probe } from "./probe.js";
import { replay, SNAPSHOT_FILE } from "./snapshot.js";
import type { Host } from "./types.js";

export function openHost(env: Env = process.env): Host {
  const sysroot = env.ALLOT_SYSROOT?.replace(/(.)\/+$/, "$1") ?? "";
  const host: Host = {
    sysroot,
    warnings: [],
    env: (name) => env[name],
    read(path, options) {
      try {
        // Most of the paths that detection tries are absent, and an exception costs more than a look.
        return existsSync(sysroot + path) ? readFileSync(sysroot + path, "utf8") : undefined;
      } catch (error) {
        if (!options?.mayBeDenied) warn(host, `${path} cannot be read (${errno(error)}); passed over`);
        return undefined;
      }
    },
    exists: (path) => existsSync(sysroot + path),
    list(path) {
      try {
        return existsSync(sysroot + path) ? readdirSync(sysroot + path).sort() : [];
      } catch (error) {
        warn(host, `${path} cannot be listed (${errno(error)}); passed over`);
        return [];
      }
    },
    reachable(path) {
      try {
        accessSync(sysroot + path, constants.R_OK | constants.W_OK);
        return true;
      } catch {
        return false;
      }
    },
    probe: (command, args, keeping) =>
      keeping ? keptProbe(command, args, env, keeping) : probe(command, args, env),
  };
  if (!sysroot) return host;
  const hint = "unset ALLOT_SYSROOT to look at the real machine";
  if (!existsSync(sysroot))
    throw new AllotError("bad-input", `ALLOT_SYSROOT names ${sysroot}, which does not exist`, { hint });
  const snapshot = host.read(SNAPSHOT_FILE);
  const opened = snapshot === undefined ? host : replay(host, snapshot);
  if (opened) return opened;
  throw new AllotError("bad-input", `${sysroot}${SNAPSHOT_FILE} is damaged, or from a later allot`, { hint });
}

export function warn(host: Host, message: string): void {
  if (!host.warnings.includes(message)) host.warnings.push(message);
}

/** Parses one source. Text that does not parse is passed over, with a warning that names it. */
export function parsed<T>(
  host: Host,
  source: string,
  text: string | undefined,
  parse: (text: string) => T | undefined,
): T | undefined {
  if (text === undefined) return undefined;
  const value = parse(text);
  if (value === undefined) warn(host, `${source} is malformed (${quoted(text.trim())}); passed over`);
  return value;
}

export function variable<T>(host: Host, name: string, parse: (text: string) => T | undefined): T | undefined {
  return parsed(host, name, host.env(name), parse);
}

export function file<T>(host: Host, path: string, parse: (text: string) => T | undefined): T | undefined {
  return parsed(host, path, host.read(path), parse);
}
