import { variable, warn } from "../host/host.js";
import type { Host } from "../host/types.js";
import { allowedCpus } from "../node/cpus.js";
import { checkedRanks, type Ranks } from "../schedulers/kit/detect.js";
import { parsePositive, parseWhole } from "../units/numbers.js";

/** A program that started this process as one of several. */
export interface Launch extends Ranks {
  launcher: "mpi" | "torchrun";
  /** Tells this launch from an earlier one whose variables were inherited. */
  signature: string;
}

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

/** The launchers round this process, outermost first. `outer` is the scheduler's own launcher, if any. */
export function detectLaunches(host: Host, outer: Ranks | undefined): Launch[] {
  const mpi = mpiLaunch(host, outer !== undefined);
  const torch = isSet(host, TORCH) ? read(host, "torchrun", TORCH, "TORCHELASTIC_RUN_ID") : undefined;
  // Scripts often copy a launcher's ranks into torch's variables. That starts no process.
  const parent = mpi ?? outer;
  const copied = parent?.rank === torch?.rank && parent?.worldSize === torch?.worldSize;
  // Nor do those that allot set, which also outlive its task in a job that the task submits.
  const planned = torch && host.env("ALLOT_SCOPE")?.split(" ").includes(torch.signature);
  const started = (copied || planned) && host.env("TORCHELASTIC_RUN_ID") === undefined ? undefined : torch;
  return [mpi, started].filter((launch) => launch !== undefined);
}

function isSet(host: Host, [rank, , localRank]: Names): boolean {
  return host.env(rank) !== undefined && host.env(localRank) !== undefined;
}

function mpiLaunch(host: Host, underScheduler: boolean): Launch | undefined {
  const names = [OPEN_MPI, HYDRA].find((candidate) => isSet(host, candidate));
  if (names) return read(host, "mpi", names, "PMIX_NAMESPACE");
  // srun and flux run set the bare PMI variables too, and have already said more.
  if (underScheduler) return undefined;
  const name = host.env("PMI_RANK") === undefined ? "PMIX_RANK" : "PMI_RANK";
  const rank = variable(host, name, parseWhole);
  if (rank === undefined) return undefined;
  // PMIx tells sizes only through its library, so all that is known is a floor.
  const worldSize = variable(host, "PMI_SIZE", parsePositive) ?? variable(host, "PMIX_SIZE", parsePositive);
  if (worldSize === undefined)
    warn(host, `${name} is set, but no variable gives the world size; it is at least ${rank + 1}`);
  const ranks = checkedRanks(host, name, {
    rank,
    localRank: 0,
    worldSize: worldSize ?? rank + 1,
    localWorldSize: 1,
  });
  return (
    ranks && { ...ranks, launcher: "mpi", signature: signature("mpi", ranks, host.env("PMIX_NAMESPACE")) }
  );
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
  return ranks && { ...ranks, launcher, signature: signature(launcher, ranks, host.env(runName)) };
}

export function signature(launcher: Launch["launcher"], { rank, worldSize }: Ranks, run = ""): string {
  return `${launcher}:${rank}/${worldSize}:${run.replace(/\s/g, "")}`;
}

const STARTERS = /^Name:\t(mpirun|mpiexec|orterun|orted|prterun|prted|prte\n|hydra_pmi|flux-shell)/;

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
