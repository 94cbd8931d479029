import { AllotError } from "../errors.js";
import { LAUNCHING } from "../schedulers/tables/launch.js";
import { count, quoted } from "../units/words.js";
import type { Inherited } from "./inherited-variables.js";
import type { PlanOptions, Task } from "./types.js";

/** OpenMP and BLAS. Each library reads its own variable first, then OpenMP's. */
const NATIVE = [
  "OMP_NUM_THREADS",
  "OPENBLAS_NUM_THREADS",
  "MKL_NUM_THREADS",
  "BLIS_NUM_THREADS",
  "VECLIB_MAXIMUM_THREADS",
];
/** Native too, but a value that the user gave one of these says nothing about BLAS. */
const NATIVE_TOO = ["NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMEXPR_MAX_THREADS"];
/** Julia's threads and R's forked workers. Each of them calls BLAS, so the two pools multiply. */
const LANGUAGE = ["JULIA_NUM_THREADS", "MC_CORES"];
/** Runtimes that call no BLAS. */
const WHOLE = ["GOMAXPROCS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "UV_THREADPOOL_SIZE"];
/** What joblib, and Python from 3.13, take for the machine's CPUs. Their pools of processes are that large by default. */
const CPU_COUNTS = ["LOKY_MAX_CPU_COUNT", "PYTHON_CPU_COUNT"];

type Pools = { language: number; native: number };
type Mode = "native" | "language" | "off" | Pools;

export function parseThreads(text = "native"): Mode {
  if (text === "native" || text === "language" || text === "off") return text;
  const [, language, native] = /^([1-9]\d{0,5})[x×]([1-9]\d{0,5})$/i.exec(text) ?? [];
  if (language && native) return { language: Number(language), native: Number(native) };
  throw new AllotError("usage", `--threads cannot be ${quoted(String(text))}`, {
    hint: /^\d+$/.test(text)
      ? `for ${text} BLAS threads write --threads 1x${text}, or --cpus-per-task ${text}`
      : "write native, language, off, or language × native threads such as 4x5",
  });
}

export interface Threads {
  threads: Task["threads"];
  variables: Record<string, string>;
  /** Set if the user's own values exceed the budget. */
  warning?: string;
}

/** Divides one task's CPUs between the two pools, round whatever the user has set. */
export function planThreads(cpus: number, options: PlanOptions, inherited: Inherited): Threads {
  const mode = parseThreads(options.threads);
  if (mode === "off") return { threads: null, variables: {} };
  const split = typeof mode === "object" ? mode : undefined;
  const budget = split ? split.language * split.native : cpus;
  if (budget > cpus && !options.oversubscribe) {
    throw new AllotError(
      "does-not-fit",
      `--threads ${options.threads} makes ${budget} threads, but a task has ${count(cpus, "CPU")}`,
      {
        hint: "ask for fewer threads or fewer tasks, or add --oversubscribe",
      },
    );
  }

  const chosen = (name: string): string | undefined =>
    options.forceThreads ? undefined : inherited.chosen(name);
  const size = (name: string): number =>
    chosen(name) === "auto" ? cpus : Math.max(0, Number.parseInt(chosen(name) ?? "", 10) || 0);
  const largest = (names: readonly string[]): number => Math.max(...names.map(size));
  const { language, native } = poolSizes(mode, budget, {
    language: largest(LANGUAGE),
    native: largest(NATIVE),
  });

  // Filling a library's own variable with another number would override the user's OpenMP value.
  const pools: [readonly string[], number][] = [
    [[...NATIVE, ...NATIVE_TOO], size("OMP_NUM_THREADS") || native],
    [LANGUAGE, language],
    [WHOLE, budget],
    [CPU_COUNTS, cpus],
  ];
  const variables: Record<string, string> = {};
  const preset = Object.values(LAUNCHING).flatMap(({ presetThreads = [] }) => presetThreads);
  for (const name of preset) if (inherited.replaceable(name)) variables[name] = `${budget}`;
  for (const [names, value] of pools)
    for (const name of names) if (chosen(name) === undefined) variables[name] = `${value}`;
  // NumExpr refuses more threads than its maximum.
  if (size("NUMEXPR_NUM_THREADS") || size("NUMEXPR_MAX_THREADS")) {
    delete variables.NUMEXPR_NUM_THREADS;
    delete variables.NUMEXPR_MAX_THREADS;
  }

  const threads = { language, native };
  const allowed = Math.max(cpus, budget);
  const alone = [...NATIVE_TOO.slice(0, 2), ...WHOLE.slice(0, 3), ...CPU_COUNTS];
  const most = Math.max(language * native, largest(alone));
  if (most <= allowed) return { threads, variables };
  const pooled = language * native > allowed ? [...LANGUAGE, ...NATIVE].filter((name) => size(name) > 1) : [];
  const excess = [...pooled, ...alone.filter((name) => size(name) > allowed)];
  return {
    threads,
    variables,
    warning: tooManyThreads(
      excess.map((name) => `${name}=${chosen(name)}`),
      most,
      cpus,
    ),
  };
}

function tooManyThreads(settings: readonly string[], threads: number, cpus: number): string {
  const them = settings.length > 1 ? "them" : "it";
  return `with ${settings.join(" and ")} a task runs ${threads} threads on ${count(cpus, "CPU")}, ${threads - cpus} too many; unset ${them}, or add --force-threads`;
}

/** The two pools' sizes. A size that the user set stays, and the other pool gets what it leaves of the budget. */
function poolSizes(mode: Exclude<Mode, "off">, budget: number, user: Pools): Pools {
  const split = typeof mode === "object" ? mode : { language: budget, native: budget };
  const beside = (other: number): number => Math.max(1, Math.floor(budget / other));
  if (user.language)
    return { language: user.language, native: user.native || Math.min(split.native, beside(user.language)) };
  if (user.native) return { language: Math.min(split.language, beside(user.native)), native: user.native };
  if (mode === "language") return { language: budget, native: 1 };
  return mode === "native" ? { language: 1, native: budget } : mode;
}
