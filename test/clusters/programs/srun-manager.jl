# A cluster manager that starts one worker for each Slurm task. Like the published ones, it does not
# pass on addprocs' enable_threaded_blas.
using Distributed

struct SrunManager <: ClusterManager end

function Distributed.launch(::SrunManager, params::Dict, launched::Array, ready::Condition)
    output = open(`srun $(params[:exename]) --bind-to 127.0.0.1 --worker=$(cluster_cookie())`)
    for _ in 1:parse(Int, ENV["SLURM_NTASKS"])
        port, host = match(r"julia_worker:(\d+)#(.*)", readline(output))
        config = WorkerConfig()
        config.host, config.port, config.userdata = String(host), parse(Int, port), output
        push!(launched, config)
        notify(ready)
    end
end
Distributed.manage(::SrunManager, ::Integer, ::WorkerConfig, ::Symbol) = nothing

addprocs(SrunManager(); topology=:master_worker)
@everywhere using LinearAlgebra
for worker in workers()
    println(remotecall_fetch(() -> "result $(gethostname()) $(Threads.nthreads()) $(BLAS.get_num_threads())", worker))
end
