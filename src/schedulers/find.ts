import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { onPath } from "../system/programs.js";
import type { Env } from "../units/env.js";
import { type ClusterScheduler, parseScheduler, type Scheduler } from "../units/scheduler.js";
import type { SetUpSearch } from "./kit/control.js";
import { CONTROLS } from "./tables/control.js";

export interface FindOptions {
  /** What `--to` says. */
  to?: string;
  profile?: { scheduler: Scheduler | null };
  env?: Env;
}

export interface SchedulerChoice {
  scheduler: Scheduler;
  /** Why, for the user to see: `--to`, `ALLOT_SCHEDULER`, "the profile", or the client and its configuration. */
  source: string;
  /** Other schedulers that the user may have meant. */
  notes: string[];
}

/** The scheduler that this machine submits to. It looks only at files and variables, and starts nothing. */
export function findScheduler({ to, profile, env = process.env }: FindOptions = {}): SchedulerChoice {
  const told = (name: string, source: string): SchedulerChoice => ({
    scheduler: parseScheduler(name, source),
    source,
    notes: [],
  });
  if (to !== undefined) return told(to, "--to");
  if (env.ALLOT_SCHEDULER) return told(env.ALLOT_SCHEDULER, "ALLOT_SCHEDULER");
  if (profile?.scheduler) return told(profile.scheduler, "the profile");

  const [first, ...others] = setUpHere(env);
  if (!first) return { scheduler: "local", source: "no scheduler's client is set up here", notes: [] };
  const notes = others.map(
    ({ scheduler }) => `${scheduler} is set up here too; choose it with --to ${scheduler}`,
  );
  return { ...first, notes };
}

/** The schedulers whose client is here with its configuration. */
export function setUpHere(env: Env): Omit<SchedulerChoice, "notes">[] {
  const file: SetUpSearch["file"] = (...paths) => paths.find((path) => path && existsSync(path));
  const search: Omit<SetUpSearch, "prefix"> = {
    env,
    file,
    variable: (...names) => names.find((name) => env[name]),
    systemFile: (...paths) => file(...paths.map((path) => (env.ALLOT_SYSROOT ?? "") + path)),
  };
  return (Object.keys(CONTROLS) as ClusterScheduler[]).flatMap((scheduler) => {
    const { client, setUp } = CONTROLS[scheduler];
    const path = onPath(client, env);
    const evidence = path && setUp({ ...search, prefix: dirname(dirname(realpathSync(path))) });
    return evidence ? [{ scheduler, source: `${client} and ${evidence}` }] : [];
  });
}
