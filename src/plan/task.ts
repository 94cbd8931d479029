import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import { signature } from "../job/launchers.js";
import { taskVariables } from "../job/task-variables.js";
import { visibility } from "../node/vendors.js";
import type { Variables } from "../units/shell.js";
import { quoted } from "../units/words.js";
import type { Framework, LauncherPart } from "./frameworks/framework.js";
import type { Inherited } from "./inherited.js";
import type { Layout } from "./layout.js";
import type { Seat } from "./seats.js";
import { planThreads } from "./threads.js";
import type { Launcher, PlanOptions, Task } from "./types.js";

/** What turns a seat into a task. */
export interface Setting {
  layout: Layout;
  options: PlanOptions;
  framework: Framework | undefined;
  inherited: Inherited;
  /** `undefined` in a plan for a request. */
  found: Detection | undefined;
  /** By kind, so that a hundred tasks give one warning. */
  warnings: Map<string, string>;
}

/** `reserved` is false where a launcher, and not allot, will set the framework's variables. */
export function taskOf(given: Seat, setting: Setting, reserved = true): Task {
  const { framework, layout } = setting;
  const own = given.devices && given.gpuPlaces.flatMap((place) => given.devices?.[place] ?? []);
  // A process can use only one MIG slice, so it is shown that one, as if a launcher had bound it.
  const sliced = own?.some(({ slice }) => slice);
  const seat = own && sliced ? { ...given, devices: own, gpuPlaces: [...own.keys()], isolated: true } : given;
  const variables = reserved ? (framework?.variables?.(seat, layout) ?? {}) : {};
  const { threads, env } = environment(
    seat,
    seat.cpus,
    framework?.showsAllGpus ? seat.devices : own,
    variables,
    setting,
  );
  const { rank, localRank, host, cpus, cpuIds } = seat;
  return {
    rank,
    localRank,
    host,
    cpus,
    cpuIds,
    gpus: seat.gpuPlaces.length,
    gpuIds: own?.map(({ id }) => id) ?? null,
    threads,
    env,
  };
}

/** A launcher holds all of its node, and passes one task's thread budget on to each of its workers. */
export function launcherOf(
  { variables = {}, ...part }: LauncherPart,
  seat: Seat,
  budget: number,
  setting: Setting,
): Launcher {
  const cpus = setting.layout.nodes[seat.nodeRank]?.cpus ?? budget;
  const ranks = part.perNode ? { rank: seat.nodeRank, worldSize: seat.nodes } : { rank: 0, worldSize: 1 };
  const whole = { ...seat, ...ranks, localRank: 0, localWorldSize: 1, cpus };
  // Its workers on other nodes inherit its variables, and their cards are not this node's.
  const shown = part.perNode || seat.nodes === 1 ? seat.devices : null;
  return { ...part, env: environment(whole, budget, shown, variables, setting).env };
}

function environment(
  seat: Seat,
  budget: number,
  shown: Seat["devices"],
  reserved: Record<string, string>,
  { layout, options, inherited, found, warnings }: Setting,
): Pick<Task, "threads" | "env"> {
  for (const [name, value] of Object.entries(reserved)) {
    const chosen = inherited.chosen(name);
    if (chosen === undefined || chosen === value) continue;
    throw new AllotError(
      "bad-input",
      `${name} is set to ${quoted(chosen)}, but the plan needs ${quoted(value)}${seat.worldSize > 1 ? ` for rank ${seat.rank}` : ""}`,
      {
        hint: `unset ${name}: ${options.framework ? `--framework ${options.framework}` : "allot"} sets it`,
      },
    );
  }
  const { threads, variables, warning } = planThreads(budget, options, inherited);
  if (warning) warnings.set("threads", warning);

  // A task must not take the ranks that allot gave torch for those of a torchrun inside it.
  const torch =
    reserved.RANK && !found?.launches.some(({ launcher }) => launcher === "torchrun")
      ? [signature("torchrun", seat)]
      : [];
  const signatures = [
    ...new Set([...(found?.own?.signatures ?? []), ...(found?.signatures ?? []), ...torch]),
  ];
  const vendor = found?.survey?.vendor;
  const masks: Variables =
    layout.handsOutGpus && vendor && shown
      ? visibility(
          vendor,
          shown.map(({ id }) => id),
        )
      : {};
  const narrowed = layout.handsOutGpus && shown && shown.length < (found?.devices?.length ?? 0);
  const places = narrowed ? renumbered(shown.length, inherited) : {};
  const own = taskVariables(
    { ...seat, headHost: layout.headHost, port: layout.port, signatures },
    found?.scope ?? "",
  );
  return {
    threads,
    env: { ...own, ...masks, ...inherited.listed({ ...places, ...reserved, ...variables }) },
  };
}

/** An outer allot's framework picks a card by its place in a list, which is now shorter. */
function renumbered(gpus: number, inherited: Inherited): Record<string, string> {
  const places = { LOCAL_RANK: "0", JAX_LOCAL_DEVICE_IDS: [...Array(gpus).keys()].join(",") };
  return Object.fromEntries(
    Object.entries(places).filter(([name]) => gpus > 0 && inherited.replaceable(name)),
  );
}
