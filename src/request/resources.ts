import type { Scheduler } from "../units/scheduler.js";
import { conflictIn } from "./conflicts.js";
import { type ExtraArgs, mergeExtras } from "./extras.js";
import { type Field, type RequestFields, readFields, setFields } from "./fields.js";
import { inherit, largest, sameFields } from "./merge.js";

/** A key in lower case, with `Mark` between its words. */
export type Separated<Key extends string, Mark extends string> = Key extends `${infer Head}${infer Rest}`
  ? `${Head extends Lowercase<Head> ? Head : `${Mark}${Lowercase<Head>}`}${Separated<Rest, Mark>}`
  : Key;

/**
 * A request as plain data, with keys in camelCase or snake_case. `null` is the same as unset.
 *
 * @example
 * const input: ResourcesInput = { nodes: 6, tasks: 6, cpus_per_task: 20 };
 */
export type ResourcesInput = {
  readonly [Key in Field as Key | Separated<Key, "_">]?: RequestFields[Key] | null;
};

/**
 * A request, or a function from a task's arguments to one.
 *
 * @example
 * const request: RequestLike<{ rows: number }> = ({ rows }) => ({ memory: `${rows * 8}K` });
 */
export type RequestLike<Args = unknown> = ResourcesInput | ((args: Args) => ResourcesInput);

/**
 * What a job asks for. It is checked when it is made, and never changes.
 *
 * @example
 * const request = Resources.from({ nodes: 2, gpusPerNode: 4, memory: "64G", time: "4h" });
 * request.update({ time: "8h" }).toJSON();
 */
export class Resources implements RequestFields {
  /** CPUs for a job of one task. */
  declare readonly cpus?: number;
  declare readonly nodes?: number;
  declare readonly cpusPerNode?: number;
  /** Tasks in the whole job. */
  declare readonly tasks?: number;
  declare readonly tasksPerNode?: number;
  declare readonly cpusPerTask?: number;
  /** GPUs for a job of one node. */
  declare readonly gpus?: number;
  declare readonly gpusPerNode?: number;
  declare readonly gpuType?: string;
  /** For each node, as it was written. */
  declare readonly memory?: string;
  declare readonly memoryPerCpu?: string;
  declare readonly time?: string;
  declare readonly name?: string;
  declare readonly partition?: string;
  declare readonly account?: string;
  declare readonly qos?: string;
  declare readonly constraint?: string;
  declare readonly exclusive?: boolean;
  declare readonly requeue?: boolean;
  declare readonly signal?: string;
  declare readonly image?: string;
  declare readonly extraArgs?: ExtraArgs;
  declare readonly parallelizationMode?: "internal" | "external";

  constructor(input: ResourcesInput = {}) {
    const fields = setFields(readFields(input));
    const conflict = conflictIn(fields);
    if (conflict) throw conflict;
    Object.freeze(Object.assign(this, fields));
  }

  /**
   * Checks plain data. An unknown key is refused.
   *
   * @example
   * Resources.from({ cpus_per_task: 4, memory: "16 GiB" });
   */
  static from(input: ResourcesInput = {}): Resources {
    return input instanceof Resources ? input : new Resources(input);
  }

  /**
   * The largest of each field, by value. With a function among them, it gives a function.
   *
   * @example
   * Resources.combineMax([{ time: "9:00:00" }, { time: "10:00:00", gpus: 1 }]);
   */
  static combineMax(requests: readonly ResourcesInput[]): Resources;
  static combineMax<Args>(requests: readonly RequestLike<Args>[]): Resources | ((args: Args) => Resources);
  static combineMax<Args>(requests: readonly RequestLike<Args>[]): Resources | ((args: Args) => Resources) {
    const combine = (args?: Args): Resources =>
      new Resources(largest(requests.map((request) => resolveRequest(request, args))));
    return requests.some((request) => typeof request === "function") ? combine : combine();
  }

  /**
   * As the method, but either side may be absent, which gives the other, or a function, which gives a function.
   *
   * @example
   * const sized = Resources.withDefaults((n: number) => ({ cpus: n }), { time: "1h" });
   */
  static withDefaults(request: ResourcesInput, defaults?: ResourcesInput | null): Resources;
  static withDefaults(
    request?: ResourcesInput | null,
    defaults?: ResourcesInput | null,
  ): Resources | undefined;
  static withDefaults<Args>(
    request: (args: Args) => ResourcesInput,
    defaults?: RequestLike<Args> | null,
  ): (args: Args) => Resources;
  static withDefaults<Args>(
    request?: RequestLike<Args> | null,
    defaults?: RequestLike<Args> | null,
  ): Resources | ((args: Args) => Resources) | undefined;
  static withDefaults<Args>(
    request?: RequestLike<Args> | null,
    defaults?: RequestLike<Args> | null,
  ): Resources | ((args: Args) => Resources) | undefined {
    const apply = (args?: Args): Resources => resolveRequest(request ?? {}, args, defaults ?? undefined);
    if (typeof request === "function" || typeof defaults === "function") return apply;
    const only = request ?? defaults ?? undefined;
    return request && defaults ? apply() : only && Resources.from(only);
  }

  /**
   * A copy with these fields changed. `null` unsets one, and `extraArgs` are merged.
   *
   * @example
   * request.update({ memory: "32G", partition: null });
   */
  update(changes: ResourcesInput): Resources {
    const fields = readFields(changes);
    const cleared = changes.extraArgs === null || changes.extra_args === null;
    const extraArgs = cleared ? undefined : mergeExtras(this.extraArgs, fields.extraArgs);
    return new Resources({ ...this.toJSON(), ...fields, extraArgs });
  }

  /**
   * This request, with what it leaves unset taken from `defaults`. A default that conflicts is dropped.
   *
   * @example
   * Resources.from({ nodes: 2 }).withDefaults({ cpus: 4, time: "1h" }); // nodes and time
   */
  withDefaults(defaults?: ResourcesInput | null): Resources {
    return defaults ? new Resources(inherit(this, Resources.from(defaults)).fields) : this;
  }

  /**
   * Whether both set the same fields to the same values.
   *
   * @example
   * Resources.from({ memory: "1G" }).equals({ memory: "1024 MiB" }); // true
   */
  equals(other: ResourcesInput): boolean {
    return sameFields(this, Resources.from(other));
  }

  /**
   * The fields that are set. `Resources.from` reads them back.
   *
   * @example
   * JSON.stringify(Resources.from({ gpus: 0 })); // {"gpus":0}
   */
  toJSON(): RequestFields {
    return setFields(this);
  }
}

/** The request itself, or what its function gives for `args`, over `defaults`. */
export function resolveRequest<Args>(
  request: RequestLike<Args>,
  args?: Args,
  defaults?: RequestLike<Args>,
): Resources {
  // A function that forgets to return must not pass for an empty request.
  const input = typeof request === "function" ? (request(args as Args) ?? null) : request;
  return Resources.from(input).withDefaults(defaults && resolveRequest(defaults, args));
}

/** `implements` lets a class leave an optional field out, and its users would not see it. */
export type EveryFieldIsDeclared = Pick<Resources, Field>;

/** The request less these of one scheduler's own options. */
export function withoutExtras(request: Resources, scheduler: Scheduler, keys: readonly string[]): Resources {
  const kept = (options: object): object =>
    Object.fromEntries(Object.entries(options).filter(([key]) => !keys.includes(key)));
  const { extraArgs } = request;
  if (!extraArgs) return request;
  return new Resources({
    ...request.toJSON(),
    extraArgs: { ...kept(extraArgs), [scheduler]: { ...kept(Object(extraArgs[scheduler])) } },
  });
}
