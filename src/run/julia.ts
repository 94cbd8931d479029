import type { Env } from "../host/host.js";
import { programOf } from "../plan/launcher-detect.js";
import { cachedFile } from "./generated-files.js";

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
export function driverCommand(
  command: readonly string[],
  env: Env,
  warn: (text: string) => void,
): readonly string[] {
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
  return [program, ...channel, "-L", cachedFile("workers.jl", KEEP_BLAS + adding, env), ...args];
}
