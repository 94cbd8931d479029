// Reading and changing the queues' prologs and epilogs.

import { AllotError } from "../errors.js";
import { gridengineControl } from "../schedulers/gridengine/control.js";
import { runClient, tryClient } from "../schedulers/kit/client.js";
import type { Env } from "../units/env.js";
import { quoted } from "../units/words.js";
import type { Hook } from "./settings.js";

export function qconf(args: readonly string[], env: Env): Promise<string> {
  return runClient("qconf", args, {
    env: { ...env, SGE_SINGLE_LINE: "1" },
    unreachable: gridengineControl.unreachable,
  }).then(({ stdout }) => stdout);
}

/** The named queues, or all. */
export async function listQueues(named: readonly string[], env: Env): Promise<string[]> {
  const all = (await qconf(["-sql"], env)).split(/\s+/).filter(Boolean);
  const unknown = named.find((name) => !all.includes(name));
  if (unknown === undefined) return named.length > 0 ? [...new Set(named)] : all;
  throw new AllotError("not-found", `there is no queue ${quoted(unknown)}`, {
    hint: `choose from ${all.join(", ")}`,
  });
}

/** A queue's, or without one the cluster's, which a queue's own would hide. */
export async function readHooks(queue: string | undefined, env: Env): Promise<Record<Hook, string>> {
  const text = (await qconf(queue ? ["-sq", queue] : ["-sconf"], env)).replace(/ ?\\\n\s*/g, " ");
  const value = (name: Hook): string => new RegExp(`^${name}\\s+(.*\\S)`, "m").exec(text)?.[1] ?? "NONE";
  return { prolog: value("prolog"), epilog: value("epilog") };
}

export function isNone(value: string): boolean {
  return /^none$/i.test(value);
}

/** The arguments of each `qconf` call that takes a value such as `NONE,[node1=/x]` to another. */
export function changes(queue: string, hook: Hook, from: string, to: string): string[][] {
  if (from === to) return [];
  const overrides = (value: string): RegExpMatchArray[] => [...value.matchAll(/,\s*\[([^=\]]+)=([^\]]*)\]/g)];
  return [
    ...overrides(from).map(([, hosts]) => ["-purge", "queue", hook, `${queue}@${hosts}`]),
    ["-mattr", "queue", hook, to.split(/,\s*\[/)[0] ?? "NONE", queue],
    ...overrides(to).map(([, hosts, value = ""]) => ["-aattr", "queue", hook, value, `${queue}@${hosts}`]),
  ];
}

/** True if in doubt. */
export async function hasRunningJobs(env: Env): Promise<boolean> {
  const { status, stdout } = await tryClient("qstat", ["-u", "*", "-s", "rs"], { env });
  return status !== 0 || stdout.trim() !== "";
}
