import { AllotError } from "../../errors.js";
import { isMaskVariable, isOrderVariable } from "../../node/vendors.js";
import { inheritedFrom } from "../../plan/inherited-variables.js";
import type { BatchControl } from "../../schedulers/kit/control.js";
import { CONTROLS } from "../../schedulers/tables/control.js";
import { ROLE } from "../../system/role.js";
import { RAW_BYTES } from "../../units/bytes.js";
import { type Env, pickVariables } from "../../units/env.js";
import type { Scheduler } from "../../units/scheduler.js";
import { quoted } from "../../units/words.js";
import type { JobRecord } from "./format.js";

/** The caller's variables, until the job has ended. They are in the spool, where only the job's own account can read them. */
export const ENVIRONMENT_FILE = "environment.json";

/** If a scheduler's job may run again: all that it takes to submit as the caller did, kept in the record until the last has ended. */
export const CALLER_FILE = "caller.json";

type SetVariables = Record<string, string>;

export interface StoredCaller {
  /** For the scheduler's client, and for the job. */
  env: SetVariables;
  inherited: SetVariables;
}

/** What an enclosing task, lease or launcher set. */
const ENCLOSING = new RegExp(
  [
    "^ALLOT_((LOCAL_)?(RANK|WORLD_SIZE)|(UNSHARED_)?CPUS(_PER_TASK)?|HEAD_HOST|PORT|SCOPE|PLANNED|TASKS|NODES|JOB_NAME|SUBDOMAIN)$",
    "^ALLOT_(LEASE|GPU_MEMORY_BYTES|BEFORE_LEASE|FRONT|RUN|ORDERS|ROLE|ITEM|METER|ATTEMPT|STOP_FILE|RESULT)$",

    "^(OMPI_(COMM_WORLD|UNIVERSE|MCA_(orte|ess))|PMIX?_(?!MCA)|MPI_LOCAL|TORCHELASTIC_)",
  ].join("|"),
);
const TORCH = /^((LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_(ADDR|PORT))$/;
/** What a job has even with `--clean-env`. */
const BASICS = /^(HOME|USER|LOGNAME|SHELL|LANG|TZ|ALLOT_(SYSROOT|LEASE_DIR))$/;
const PLAIN_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];
/** What the scheduler knows better than the caller, since it describes the job's node. */
const NODE_OWN = /^(TMP|TEMP|TMPDIR|HOSTNAME|KRB5CCNAME|X509_USER_PROXY|ALLOT_SYSROOT)$/;

/** The caller's variables, less those that hold only where the caller is. */
export function callerVariables(env: Env, scheduler: Scheduler): SetVariables {
  const controls = Object.values(CONTROLS);
  const patterns = [ENCLOSING, ...controls.map((control) => control.jobVariables(env))];
  if (env.RANK !== undefined && env.LOCAL_RANK !== undefined) patterns.push(TORCH);
  const planned = inheritedFrom(
    env,
    controls.flatMap((control) => control.presetVariables?.(env) ?? []),
  );
  const kept = pickVariables(
    env,
    (name) =>
      !planned.replaceable(name) && !isMaskVariable(name) && !patterns.some((pattern) => pattern.test(name)),
  );
  // It would make detection inside the job look for the wrong scheduler.
  if (kept.ALLOT_SCHEDULER !== scheduler) delete kept.ALLOT_SCHEDULER;
  return kept;
}

/** For `--clean-env`. The site's own variables and programs stay, since a job's launcher needs them. */
export function basicVariables(variables: SetVariables, site: JobRecord["site"]): SetVariables {
  const PATH = [...new Set([...PLAIN_PATH, ...(site.clients ? [site.clients] : [])])].join(":");
  return { ...pickVariables(variables, (name) => BASICS.test(name)), ...site.variables, PATH };
}

/** Inside the job: the caller's variables, and what the scheduler gave it. */
export function jobVariables(given: Env, saved: SetVariables, control: BatchControl): SetVariables {
  const own = pickVariables(given, (name) => name !== ROLE);
  if (control.variablesBy === "client") return { ...own, ...saved };
  const ofJob = control.jobVariables(given);
  return {
    ...own,
    ...saved,
    ...pickVariables(own, (name) => NODE_OWN.test(name) || isOrderVariable(name) || ofJob.test(name)),
  };
}

/** Those that would not reach the job whole by way of a client and a shell, such as exported functions. */
export function fragileVariables(variables: SetVariables): SetVariables {
  return pickVariables(
    variables,
    (name) => !/^\w+$/.test(name) || String(variables[name]).search(RAW_BYTES) >= 0,
  );
}

export function checkVariables(variables: Readonly<Record<string, unknown>>): SetVariables {
  for (const [name, value] of Object.entries(variables)) {
    if (/^[^=\0\s]+$/.test(name) && typeof value === "string" && !value.includes("\0")) continue;
    throw new AllotError("usage", `the variable ${quoted(name)} cannot be set to ${quoted(String(value))}`, {
      hint: "write NAME=VALUE, with no space in the name",
    });
  }
  return { ...variables } as SetVariables;
}
