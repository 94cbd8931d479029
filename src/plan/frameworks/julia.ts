import { programOf } from "../launcher-detect.js";
import { parseThreads } from "../threads.js";
import type { CommandContext, Framework } from "./framework.js";

/** The tasks are the workers that a driver starts with `addprocs`. */
export const julia: Framework = {
  usesGpus: false,
  // One worker for each CPU, as Julia does itself, unless workers are to have threads.
  tasksPerNode({ cpus }, { threads, cpusPerTask }) {
    const mode = parseThreads(threads);
    const each =
      cpusPerTask ??
      (typeof mode === "object" ? mode.language * mode.native : mode === "language" ? cpus : 1);
    return Math.max(1, Math.floor(cpus / each));
  },
  launcher: ({ placement, worldSize }) => ({
    perNode: false,
    args: [],
    // A bare addprocs() starts JULIA_CPU_THREADS workers.
    variables: { ALLOT_WORKERS: `${worldSize}`, JULIA_CPU_THREADS: `${placement.localWorldSize}` },
  }),
  impliedBy: ({ name }) => name === "julia",
  commandLine: (command, context) =>
    context.options.threads === "off" ? command : driverCommand(command, context),
};

// Distributed drops each new worker to one BLAS thread, whatever its variables say, and cluster managers
// ignore the keyword that prevents it. Every manager's workers pass through create_worker.
const KEEP_BLAS = `import Distributed
if isdefined(Distributed, :create_worker) && hasmethod(Distributed.create_worker, Tuple{Any,Any})
    function Distributed.create_worker(manager::Distributed.ClusterManager, config::Distributed.WorkerConfig)
        id = invoke(Distributed.create_worker, Tuple{Any,Any}, manager, config)
        threads = tryparse(Int, get(ENV, "OPENBLAS_NUM_THREADS", "1"))
        if threads !== nothing && threads > 1
            code = "import LinearAlgebra; LinearAlgebra.BLAS.set_num_threads($threads)"
            Distributed.remotecall_wait(include_string, id, Main, code)
        end
        id
    end
else
    @warn "allot cannot keep this Julia's workers from dropping to one BLAS thread; call BLAS.set_num_threads on them"
end
`;

/** A Julia driver's command line, changed so that its workers keep the planned BLAS threads. */
function driverCommand(command: readonly string[], { warn, file }: CommandContext): readonly string[] {
  const [program = "", ...args] = command;
  const script = args.findIndex((word) => word === "--" || word.endsWith(".jl"));
  const own = script < 0 ? args : args.slice(0, script);
  const at = own.findIndex((word) => /^(-p|--procs)/.test(word));
  // Workers that Julia's own flags start are there before any file is loaded, and are sent every file that is.
  const early = own.some(
    (word) => word.startsWith("--machine-file") || (at >= 0 && /^(-L|--load)/.test(word)),
  );
  if (programOf(command) !== "julia" || early) {
    warn(
      "Julia will drop these workers to one BLAS thread; to keep the plan's, run julia itself and call addprocs",
    );
    return command;
  }
  const procs = at < 0 ? undefined : args.splice(at, /^(-p|--procs)$/.test(args[at] ?? "") ? 2 : 1).join("");
  const adding =
    procs === undefined
      ? ""
      : `using Distributed\naddprocs(${/\d+/.exec(procs) ?? ""}; exeflags="--threads=$(Threads.nthreads())")\n`;
  // juliaup wants its +channel first.
  const channel = args[0]?.startsWith("+") ? args.splice(0, 1) : [];
  return [program, ...channel, "-L", file("workers.jl", KEEP_BLAS + adding), ...args];
}
