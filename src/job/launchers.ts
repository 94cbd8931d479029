import { variable, warn } from "../host/host.js";
import type { Host } from "../host/types.js";
import { allowedCpus } from "../node/cpus.js";
import { type Allocation, checkedRanks, type Ranks } from "../schedulers/kit/detect.js";
import { parsePositive, parseWhole } from "../units/numbers.js";

/** A program that started this process as one of several. */
export interface Launch extends Ranks {
  launcher: "mpi" | "torchrun";
  /** Tells this launch from an earlier one whose variables were inherited. */
  signature: string;
  /** No variable gives the world size, so that is only the least that it can be. */
  isFloor?: boolean;
}

/** The TORCHELASTIC_RUN_ID of tasks that allot started, and no torchrun. */
export const OWN_RUN_ID = "allot";

/** The variables for rank, world size, local rank and local world size. */
type Names = readonly [string, string, string, string];

const OPEN_MPI: Names = [
  "OMPI_COMM_WORLD_RANK",
  "OMPI_COMM_WORLD_SIZE",
  "OMPI_COMM_WORLD_LOCAL_RANK",
  "OMPI_COMM_WORLD_LOCAL_SIZE",
];
const HYDRA: Names = ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"];
const TORCH: Names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"];

/** The rank and the world size of srun, jsrun and MPI. All that a task starts inherits them. */
export const RANK_VARIABLES = [
  ["SLURM_PROCID", "SLURM_NTASKS"],
  ["JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"],
  [OPEN_MPI[0], OPEN_MPI[1]],
  [HYDRA[0], HYDRA[1]],
] as const;

/** The launchers round this process, outermost first. `outer` is the scheduler's own launcher, if any. */
export function detectLaunches(host: Host, { task: outer, hosts }: Allocation): Launch[] {
  const mpi = mpiLaunch(host, outer !== undefined, hosts?.length);
  const torch = isSet(host, TORCH) ? read(host, "torchrun", TORCH, "TORCHELASTIC_RUN_ID") : undefined;
  // Scripts often copy a launcher's ranks into torch's variables. That starts no process.
  const parent = mpi ?? outer;
  const copied = parent?.rank === torch?.rank && parent?.worldSize === torch?.worldSize;
  // Nor do those that allot set, which also outlive its task in a job that the task submits.
  const planned = torch && host.env("ALLOT_SCOPE")?.split(" ").includes(torch.signature);
  const started = (copied || planned) && runId(host, "TORCHELASTIC_RUN_ID") === undefined ? undefined : torch;
  return [mpi, started].filter((launch) => launch !== undefined);
}

function runId(host: Host, name: string): string | undefined {
  return host.env(name) === OWN_RUN_ID ? undefined : host.env(name);
}

function isSet(host: Host, [rank, , localRank]: Names): boolean {
  return host.env(rank) !== undefined && host.env(localRank) !== undefined;
}

function mpiLaunch(host: Host, underScheduler: boolean, nodes: number | undefined): Launch | undefined {
  const names = [OPEN_MPI, HYDRA].find((candidate) => isSet(host, candidate));
  if (names) return read(host, "mpi", names, "PMIX_NAMESPACE");
  // srun and flux run set the bare PMI variables too, and have already said more.
  if (underScheduler) return undefined;
  return pmiLaunch(host, nodes);
}

/** Cray's PALS, or any launcher that sets no more than its process manager's variables. */
function pmiLaunch(host: Host, nodes: number | undefined): Launch | undefined {
  const first = (names: readonly string[], parse = parseWhole): number | undefined => {
    const name = names.find((each) => host.env(each) !== undefined);
    return name === undefined ? undefined : variable(host, name, parse);
  };
  const name = ["PMI_RANK", "PALS_RANKID", "PMIX_RANK"].find((each) => host.env(each) !== undefined);
  const rank = name === undefined ? undefined : first([name]);
  if (name === undefined || rank === undefined) return undefined;
  const localRank = first(["PALS_LOCAL_RANKID", "PMI_LOCAL_RANK"]);
  const localSize = first(["PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"], parsePositive);
  const told = first(["PMI_SIZE", "PMIX_SIZE"], parsePositive) ?? (nodes === 1 ? localSize : undefined);
  // PMIx tells sizes only through its library, so there it takes the user's word.
  const worldSize = told ?? first(["WORLD_SIZE"], parsePositive);
  const localWorldSize = localSize ?? (localRank ?? 0) + 1;
  const floor = Math.max(rank + 1, localWorldSize);
  if (worldSize === undefined)
    warn(host, `${name} is set, but no variable gives the world size; it is at least ${floor}`);
  if (localRank !== undefined && localSize === undefined)
    warn(host, `no variable gives the number of ranks on this node; it is at least ${localWorldSize}`);
  const ranks = checkedRanks(host, name, {
    rank,
    localRank: localRank ?? 0,
    worldSize: worldSize ?? floor,
    localWorldSize,
  });
  if (!ranks) return undefined;
  // A torchrun further in changes WORLD_SIZE, and this is still the same launch.
  const mark = signature(
    "mpi",
    { ...ranks, worldSize: told ?? floor },
    host.env("PMIX_NAMESPACE") ?? host.env("PALS_APID"),
  );
  return { ...ranks, launcher: "mpi", signature: mark, isFloor: worldSize === undefined };
}

function read(host: Host, launcher: Launch["launcher"], names: Names, runName: string): Launch | undefined {
  const [rank, worldSize, localRank, localSize] = names.map((name) => variable(host, name, parseWhole));
  const ranks = checkedRanks(host, names.join(", "), {
    rank,
    worldSize,
    localRank,
    localWorldSize: localSize ?? worldSize,
  });
  if (ranks && localSize === undefined && ranks.worldSize > 1)
    warn(host, `${names[3]} is not set; took this node to hold all ${worldSize} ranks`);
  return ranks && { ...ranks, launcher, signature: signature(launcher, ranks, runId(host, runName)) };
}

export function signature(launcher: Launch["launcher"], { rank, worldSize }: Ranks, run = ""): string {
  return `${launcher}:${rank}/${worldSize}:${run.replace(/\s/g, "")}`;
}

const STARTERS = /^Name:\t(mpirun|mpiexec|orterun|orted|prterun|prted|prte\n|hydra_pmi|palsd|flux-shell)/;

/**
 * The CPUs of the launcher's own process, which its tasks on this node share. A task's affinity
 * cannot tell: it may be one core of its own, a socket for several, or all of them.
 */
export function launcherCpus(host: Host, online: readonly number[]): number[] | undefined {
  const pid = launcherPid(host);
  return pid === undefined ? undefined : allowedCpus(host, online, pid);
}

/** The process that started this node's tasks. */
export function launcherPid(host: Host): string | undefined {
  let pid = "self";
  for (let depth = 0; depth < 8 && pid !== "0"; depth++) {
    const status = host.read(`/proc/${pid}/status`) ?? "";
    if (STARTERS.test(status)) return pid;
    pid = /^PPid:\t(\d+)/m.exec(status)?.[1] ?? "0";
  }
  return undefined;
}
