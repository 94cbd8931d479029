import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import { signature } from "../job/launchers.js";
import { taskVariables } from "../job/task-variables.js";
import type { Device } from "../node/gpu.js";
import { askedNames, type Mask, maskOf, NAMES_VARIABLE } from "../node/gpu-names.js";
import { quoted } from "../units/words.js";
import type { Framework, LauncherPart } from "./frameworks/framework.js";
import type { Inherited } from "./inherited-variables.js";
import { launcherIn } from "./launcher-detect.js";
import type { Placement } from "./placement.js";
import type { TaskLayout } from "./task-layout.js";
import { planThreads } from "./threads.js";
import type { Launcher, PlanOptions, Task } from "./types.js";

/** What turns a seat into a task. */
export interface TaskContext {
  layout: TaskLayout;
  options: PlanOptions;
  framework: Framework | undefined;
  inherited: Inherited;
  /** `undefined` in a plan for a request. */
  detection: Detection | undefined;
  /** By kind, so that a hundred tasks give one warning. */
  warnings: Map<string, string>;
}

/** `reserved` is false where a launcher, and not allot, will set the framework's variables. */
export function taskOf(given: Placement, context: TaskContext, reserved = true): Task {
  const { framework, layout, inherited } = context;
  const own = given.devices && given.gpuPlaces.flatMap((place) => given.devices?.[place] ?? []);
  // A process that is shown a MIG slice can use nothing else, so each sees only its own, as if a launcher had bound it.
  const sliced = given.devices?.some(({ slice }) => slice);
  const placement =
    own && sliced ? { ...given, devices: own, gpuPlaces: [...own.keys()], isolated: true } : given;
  const variables = reserved ? (framework?.variables?.(placement, layout, inherited) ?? {}) : {};
  const { threads, env } = environment(
    placement,
    placement.cpus,
    framework?.showsAllGpus ? placement.devices : own,
    variables,
    context,
  );
  const { rank, localRank, host, cpus, cpuIds } = placement;
  return {
    rank,
    localRank,
    host,
    cpus,
    cpuIds,
    gpus: placement.gpuPlaces.length,
    gpuIds: own && (maskFor(own, context)?.devices ?? own).map(({ id }) => id),
    threads,
    env,
  };
}

/** A launcher holds all of its node, and passes one task's thread budget on to each of its workers. */
export function launcherOf(
  { variables = {}, ...part }: LauncherPart,
  placement: Placement,
  budget: number,
  context: TaskContext,
): Launcher {
  const cpus = context.layout.nodes[placement.nodeRank]?.cpus ?? budget;
  const ranks = part.perNode
    ? { rank: placement.nodeRank, worldSize: placement.nodes }
    : { rank: 0, worldSize: 1 };
  const whole = { ...placement, ...ranks, localRank: 0, localWorldSize: 1, cpus };
  // Its workers on other nodes inherit its variables, and their cards are not this node's.
  const shown = part.perNode || placement.nodes === 1 ? placement.devices : null;
  return { ...part, env: environment(whole, budget, shown, variables, context, !part.perNode).env };
}

function environment(
  placement: Placement,
  budget: number,
  shown: Placement["devices"],
  reserved: Record<string, string>,
  context: TaskContext,
  rebinds = false,
): Pick<Task, "threads" | "env"> {
  const { layout, options, inherited, detection, warnings } = context;
  for (const [name, value] of Object.entries(reserved)) {
    const chosen = inherited.chosen(name);
    if (chosen === undefined || chosen === value) continue;
    throw new AllotError(
      "bad-input",
      `${name} is set to ${quoted(chosen)}, but the plan needs ${quoted(value)}${placement.worldSize > 1 ? ` for rank ${placement.rank}` : ""}`,
      {
        hint: `unset ${name}: ${options.framework ? `--framework ${options.framework}` : "allot"} sets it`,
      },
    );
  }
  const { threads, variables, warning } = planThreads(budget, options, inherited);
  if (warning) warnings.set("threads", warning);
  // torchrun --nproc-per-node=cpu starts a worker for each CPU that Python counts.
  if (variables.PYTHON_CPU_COUNT && launcherIn(options.command)?.each)
    variables.PYTHON_CPU_COUNT = `${placement.cpus}`;

  // A task must not take the ranks that allot gave torch for those of a torchrun inside it.
  const torch =
    reserved.RANK && !detection?.launches.some(({ launcher }) => launcher === "torchrun")
      ? [signature("torchrun", placement)]
      : [];
  const signatures = [
    ...new Set([...(detection?.own?.signatures ?? []), ...(detection?.signatures ?? []), ...torch]),
  ];
  const masked = layout.handsOutGpus ? shown : shown && cardsToRename(context);
  const mask = masked && maskFor(masked, context, rebinds);
  for (const text of mask?.warnings ?? []) warnings.set(text, text);
  const narrowed = layout.handsOutGpus && shown && shown.length < (detection?.devices?.length ?? 0);
  const places = narrowed ? renumbered(shown.length, inherited) : {};
  const own = taskVariables(
    {
      ...placement,
      headHost: layout.headHost,
      port: layout.port,
      unsharedCpus: layout.unsharedCpus,
      signatures,
    },
    detection?.scope ?? "",
  );
  const stale = Object.fromEntries(detection?.allocation.stale?.map((name) => [name, null]) ?? []);
  return {
    threads,
    env: {
      ...stale,
      ...own,
      ...mask?.variables,
      ...inherited.listed({ ...places, ...reserved, ...variables }),
    },
  };
}

function maskFor(
  devices: readonly Device[],
  { options, inherited, detection }: TaskContext,
  rebinds = false,
): Mask | undefined {
  const asked = askedNames(options.gpuNames, inherited.chosen(NAMES_VARIABLE));
  return detection?.survey && maskOf(devices, detection.survey, asked, rebinds);
}

/** Where no card is handed out, the caller's mask stays, but in the form that was asked for. */
function cardsToRename({ options, inherited, detection }: TaskContext): Device[] | undefined {
  const asked = options.gpuNames ?? inherited.chosen(NAMES_VARIABLE);
  return asked && detection?.survey?.masks.length && detection.devices?.length
    ? detection.devices
    : undefined;
}

/** An outer allot's framework picks a card by its place in a list, which is now shorter. */
function renumbered(gpus: number, inherited: Inherited): Record<string, string> {
  const places = { LOCAL_RANK: "0", JAX_LOCAL_DEVICE_IDS: [...Array(gpus).keys()].join(",") };
  return Object.fromEntries(
    Object.entries(places).filter(([name]) => gpus > 0 && inherited.replaceable(name)),
  );
}
