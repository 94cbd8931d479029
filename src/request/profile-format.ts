import { AllotError, badInput } from "../errors.js";
import { parseScheduler, type Scheduler } from "../units/scheduler.js";
import { parseTime } from "../units/time.js";
import type { Data } from "./data.js";
import { Resources, type ResourcesInput } from "./resources.js";
import {
  camelCase,
  checkVersion,
  lowerWords,
  readLine,
  readSwitch,
  readTable,
  readText,
  shown,
  unknownKey,
  within,
} from "./values.js";

/** How a site names things, for each scheduler. `null` is a name that the site has not given. */
export interface Dialects {
  slurm: { gpuOption: "gres" | "gpus-per-node"; gpuTypeAs: "gres" | "constraint" };
  gridengine: {
    gpuComplex: string;
    gpuPerSlot: boolean;
    gpuTypeComplex: string | null;
    memoryComplex: string;
    memoryPerSlot: boolean;
    exclusiveComplex: string;
    accountAs: "project" | "account";
    singleNodePe: string;
    /** `{slots}` in it stands for the slots on each node. */
    multiNodePe: string;
  };
  pbs: { dialect: "pro" | "torque"; gpuResource: string; gpuTypeResource: string | null };
  lsf: { memoryUnit: "KB" | "MB" | "GB" | "TB" | null; memoryPerTask: boolean; gpusPerTask: boolean };
  kubernetes: {
    gpuResource: string;
    gpuTypeLabel: string;
    partitionAs: "label" | "kueue";
    partitionLabel: string | null;
    image: string | null;
    namespace: string | null;
    /** An image with allot's executable on its PATH, from which each pod copies it. */
    allotImage: string | null;
    /** How long a pod may wait for its job's other pods, or for an image that is not found. */
    startTimeout: string;
    /** Patches to the pod template, one from each file that has one. */
    pod: Data[];
  };
}

/** What one file says. */
export interface Layer {
  scheduler?: Scheduler;
  defaults?: Resources;
  setup?: string[];
  trust?: string[];
  dialects: { [Name in keyof Dialects]?: Partial<Dialects[Name]> };
}

export const USUAL_DIALECTS: Dialects = {
  slurm: { gpuOption: "gres", gpuTypeAs: "gres" },
  gridengine: {
    gpuComplex: "gpu",
    gpuPerSlot: true,
    gpuTypeComplex: null,
    memoryComplex: "h_vmem",
    memoryPerSlot: true,
    exclusiveComplex: "exclusive",
    accountAs: "project",
    singleNodePe: "smp",
    multiNodePe: "mpi",
  },
  pbs: { dialect: "pro", gpuResource: "ngpus", gpuTypeResource: null },
  lsf: { memoryUnit: null, memoryPerTask: false, gpusPerTask: false },
  kubernetes: {
    gpuResource: "nvidia.com/gpu",
    gpuTypeLabel: "nvidia.com/gpu.product",
    partitionAs: "label",
    partitionLabel: null,
    image: null,
    namespace: null,
    allotImage: null,
    startTimeout: "5m",
    pod: [],
  },
};

const CHOICES: Record<string, readonly string[]> = {
  gpuOption: ["gres", "gpus-per-node"],
  gpuTypeAs: ["gres", "constraint"],
  accountAs: ["project", "account"],
  partitionAs: ["label", "kueue"],
  dialect: ["pro", "torque"],
  memoryUnit: ["KB", "MB", "GB", "TB"],
};

/** Checks a profile's parsed TOML. */
export function readLayer(data: unknown): Layer {
  const { version, scheduler, defaults, setup, trust, ...sections } = readTable(data, "a profile");
  checkVersion(version);
  const layer: Layer = { dialects: {} };
  if (scheduler !== undefined) layer.scheduler = parseScheduler(readText(scheduler, "scheduler"));
  if (defaults !== undefined)
    layer.defaults = within("defaults", () => Resources.from(defaults as ResourcesInput));
  // A comment could be a directive, and does nothing else in a script.
  if (setup !== undefined) layer.setup = readLines(setup, "setup").filter((line) => !/^\s*(#|$)/.test(line));
  if (trust !== undefined) layer.trust = readLines(trust, "trust");
  for (const [name, section] of Object.entries(sections)) {
    if (!Object.hasOwn(USUAL_DIALECTS, name)) {
      const keys = ["version", "scheduler", "defaults", "setup", "trust", ...Object.keys(USUAL_DIALECTS)];
      throw unknownKey("a profile", name, keys);
    }
    Object.assign(layer.dialects, { [name]: readDialect(name as keyof Dialects, section) });
  }
  return layer;
}

function readDialect(name: keyof Dialects, section: unknown): Record<string, unknown> {
  const usual = new Map<string, unknown>(Object.entries(USUAL_DIALECTS[name]));
  const entries = Object.entries(readTable(section, name)).map(([typed, value]) => {
    const [key, what] = [camelCase(typed), `${name}.${typed}`];
    if (!usual.has(key)) {
      const keys = [...usual.keys()].map((known) => lowerWords(known, "_"));
      throw unknownKey(`[${name}]`, typed, keys);
    }
    if (typeof usual.get(key) === "boolean") return [key, readSwitch(value, what)];
    if (key === "pod") return [key, [readTable(value, what)]];
    const text = readText(value, what);
    if (key === "startTimeout" && parseTime(text, what) > 0) return [key, text];
    if (key === "startTimeout") throw badInput(`${what} cannot be 0`, "write a time such as 10m");
    const choices = CHOICES[key];
    // These names go into directives as they are, so none may hold a separator.
    const plain = /^(image|allotImage)$/.test(key) ? /^\S+$/ : /^\w[\w./*-]*$/;
    const filled = key === "multiNodePe" ? text.replace("{slots}", "1") : text;
    if (choices ? choices.includes(text) : plain.test(filled)) return [key, text];
    throw new AllotError("bad-input", `${what} cannot be ${shown(value)}`, {
      hint: choices ? `choose from ${choices.join(", ")}` : "write one name, with no spaces or commas",
    });
  });
  return Object.fromEntries(entries);
}

function readLines(value: unknown, what: string): string[] {
  return [value]
    .flat()
    .flatMap((each) => (typeof each === "string" ? each.split(/\r?\n/) : [each]))
    .map((line) => readLine(line, `a line of ${what}`));
}
