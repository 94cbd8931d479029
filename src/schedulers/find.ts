import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import type { Env } from "../host/host.js";
import { parseScheduler, type Scheduler } from "../units/scheduler.js";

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

/** What shows that a client is set up: a variable's name or a file's path. */
type Evidence = (
  env: Env,
  system: (...paths: string[]) => string | undefined,
  prefix: string,
) => string | false | undefined;

const firstOf = (...paths: (string | undefined)[]): string | undefined =>
  paths.find((path) => path && existsSync(path));
const setIn = (env: Env, ...names: string[]): string | undefined => names.find((name) => env[name]);

/** Flux comes first since it runs inside other schedulers' jobs, and Slurm next since it ships `qsub` and `bsub` too. */
const CLIENTS: [Scheduler, string, Evidence][] = [
  ["flux", "flux", (env, system) => setIn(env, "FLUX_URI") ?? system("/run/flux/local")],
  [
    "slurm",
    "sbatch",
    (env, system, prefix) =>
      firstOf(env.SLURM_CONF) ??
      setIn(env, "SLURM_CONF_SERVER") ??
      system(
        ...[
          "/etc/slurm",
          "/etc/slurm-llnl",
          "/run/slurm/conf",
          "/usr/local/etc",
          `${prefix}/etc`,
          `${dirname(prefix)}/etc`,
        ].map((directory) => join(directory, "slurm.conf")),
      ),
  ],
  [
    "gridengine",
    "qsub",
    // Debian's clients need no SGE_ROOT, but its packages also make this cell on machines that use none.
    (env) => env.SGE_ROOT && firstOf(join(env.SGE_ROOT, env.SGE_CELL || "default", "common/act_qmaster")),
  ],
  [
    "pbs",
    "qsub",
    (env, system) =>
      firstOf(env.PBS_CONF_FILE) ??
      setIn(env, "PBS_SERVER", "PBS_DEFAULT") ??
      system("/etc/pbs.conf", "/var/spool/torque/server_name"),
  ],
  [
    "lsf",
    "bsub",
    (env, system) => firstOf(env.LSF_ENVDIR && join(env.LSF_ENVDIR, "lsf.conf")) ?? system("/etc/lsf.conf"),
  ],
  [
    "htcondor",
    "condor_submit",
    (env, system) =>
      firstOf(env.CONDOR_CONFIG) ?? system("/etc/condor/condor_config", "/usr/local/etc/condor_config"),
  ],
  // Not ~/.kube/config, which every laptop with Docker Desktop has, and which may point at production.
  ["kubernetes", "kubectl", (env) => firstOf(...(env.KUBECONFIG?.split(delimiter) ?? []))],
];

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
  const system = (...paths: string[]): string | undefined =>
    firstOf(...paths.map((path) => (env.ALLOT_SYSROOT ?? "") + path));
  return CLIENTS.flatMap(([scheduler, client, evidence]) => {
    const path = onPath(client, env);
    const configured = path && evidence(env, system, dirname(dirname(realpathSync(path))));
    return configured ? [{ scheduler, source: `${client} and ${configured}` }] : [];
  });
}

/** Where `command` is, if it is on `PATH` and can be run. */
export function onPath(command: string, env: Env): string | undefined {
  const file = process.platform === "win32" ? `${command}.exe` : command;
  const paths = (env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => (directory ? join(directory, file) : []));
  return paths.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    } catch {
      return false;
    }
  });
}
