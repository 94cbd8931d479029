import { existsSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { AllotError, errno } from "../errors.js";
import { openHost } from "../host/host.js";
import { whoCanChange } from "../lease/tickets/directory.js";
import { makeDirectories, writeAtomically } from "../system/files.js";
import { SYSTEM_PATH } from "../system/programs.js";
import { self } from "../system/self.js";
import type { Env } from "../units/env.js";
import { quoted } from "../units/words.js";
import { readComplex } from "./demand.js";
import { changes, hasRunningJobs, isNone, listQueues, qconf, readHooks } from "./queues.js";
import { HOOKS, type HookSettings, readSettings, writeSettings } from "./settings.js";
import { queueSetting, wrapper } from "./wrapper.js";

/** The installer's variables that the hooks get. Grid Engine's clients find the cell by the first four. */
const KEPT = ["SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_EXECD_PORT", "ALLOT_IGNORE_PROCESSES"];

export interface InstallOptions {
  env: Env;
  dir: string | undefined;
  /** All, if there are none. */
  queues: string[];
  consumable: string | undefined;
  sysroot: string | undefined;
  leaseDir: string | undefined;
  apply: boolean;
  force: boolean;
}

export interface Installation {
  dir: string;
  /** The arguments of each `qconf` call. */
  changes: string[][];
  applied: boolean;
  warnings: string[];
}

/** Writes the wrappers, and works out or makes the changes to the queues. */
export async function install(options: InstallOptions): Promise<Installation> {
  const { env, force, apply } = options;
  const dir = hookDirectory(options.dir, env);
  const before = readSettings(dir);
  const { name: consumable } = await readComplex(options.consumable ?? before?.consumable ?? "gpu", env);
  const cluster = await readHooks(undefined, env);
  const replaced = { ...before?.replaced };
  const calls: string[][] = [];
  for (const queue of await listQueues(options.queues, env)) {
    const now = await readHooks(queue, env);
    const saved = { prolog: "NONE", epilog: "NONE", ...replaced[queue] };
    for (const hook of HOOKS) {
      if (now[hook] === queueSetting(hook, dir)) continue;
      const existing = isNone(now[hook]) ? cluster[hook] : now[hook];
      if (!isNone(existing) && !force) {
        throw new AllotError("failed", `${queue} already runs the ${hook} ${existing}`, {
          hint: "--force replaces it, and uninstall puts it back",
        });
      }
      saved[hook] = now[hook];
      calls.push(...changes(queue, hook, now[hook], queueSetting(hook, dir)));
    }
    replaced[queue] = saved;
  }
  write(dir, { version: 1, consumable, env: hookEnv(options), replaced });
  for (const call of apply ? calls : []) await qconf(call, env);
  const weak = [dir, ...self().direct].flatMap((path) => whoCanChange(path) ?? []);
  const warnings = weak.map(
    ({ who, path }) => `the hooks run as root, and ${who} could change them through ${path}`,
  );
  return { dir, changes: calls, applied: apply, warnings: [...new Set(warnings)] };
}

/** Gives the queues back what they had. */
export async function uninstall({ env, apply, ...options }: InstallOptions): Promise<Installation> {
  const dir = hookDirectory(options.dir, env);
  const settings = readSettings(dir);
  if (!settings)
    throw new AllotError("not-found", `no hooks are installed in ${dir}`, {
      hint: "give the --dir that install was given",
    });
  const chosen = await listQueues(options.queues, env);
  const calls: string[][] = [];
  let stillUsed = false;
  // A queue that was copied from one of ours runs the hooks too.
  for (const queue of await listQueues([], env)) {
    const now = await readHooks(queue, env);
    for (const hook of HOOKS.filter((one) => now[one].includes(`${dir}/${one}`))) {
      if (chosen.includes(queue))
        calls.push(...changes(queue, hook, now[hook], settings.replaced[queue]?.[hook] ?? "NONE"));
      else stillUsed = true;
    }
  }
  const result = { dir, changes: calls, applied: apply, warnings: [] };
  for (const call of apply ? calls : []) await qconf(call, env);
  if (!apply || stillUsed) return result;
  // A job keeps the epilog that it started with, and a missing one would stop the queue.
  if (await hasRunningJobs(env)) {
    return {
      ...result,
      warnings: [`running jobs still need the files in ${dir}; uninstall again when they have ended`],
    };
  }
  for (const name of [...HOOKS, "settings.json"]) rmSync(join(dir, name), { force: true });
  return result;
}

function hookDirectory(given: string | undefined, env: Env): string {
  if (given === undefined && !env.SGE_ROOT) {
    throw new AllotError("usage", "SGE_ROOT is not set, so there is no usual place for the hooks", {
      hint: "give --dir, with a directory that every execution host has",
    });
  }
  const dir = resolve(given ?? `${env.SGE_ROOT}/${env.SGE_CELL || "default"}/common/allot`);
  if (/^[\w./+-]+$/.test(dir)) return dir;
  throw new AllotError("bad-input", `a queue's configuration cannot hold the path ${quoted(dir)}`, {
    hint: "give a --dir of letters, digits and . / + - _",
  });
}

function hookEnv({ env, sysroot, leaseDir }: InstallOptions): Record<string, string> {
  const root = sysroot && openHost({ ALLOT_SYSROOT: resolve(sysroot) }).sysroot;
  const path = (env.PATH ?? "").split(":").filter((entry) => entry.startsWith("/"));
  const tools = ["qstat", "nvidia-smi"].map((tool) => path.find((entry) => existsSync(join(entry, tool))));
  const entries = {
    PATH: [...new Set([root && join(root, "bin"), ...tools, ...SYSTEM_PATH.split(":")])]
      .filter(Boolean)
      .join(":"),
    ...Object.fromEntries(KEPT.map((name) => [name, env[name]])),
    ALLOT_SYSROOT: root,
    ALLOT_LEASE_DIR: leaseDir && resolve(leaseDir),
  };
  return Object.fromEntries(
    Object.entries(entries).filter((entry): entry is [string, string] => Boolean(entry[1])),
  );
}

function write(dir: string, settings: HookSettings): void {
  try {
    makeDirectories(dir, 0o755);
    writeSettings(dir, settings);
    for (const hook of HOOKS) writeAtomically(join(dir, hook), wrapper(hook, dir), { mode: 0o755 });
  } catch (cause) {
    throw new AllotError("failed", `the hooks cannot be written to ${dir} (${errno(cause)})`, {
      hint: `run this as root, or as a user who can write in ${dirname(dir)}`,
      cause,
    });
  }
}
