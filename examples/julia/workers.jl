# A driver whose workers get the planned Julia and BLAS threads.
#   allot run --framework julia --threads 1x2 -- julia examples/julia/workers.jl
using Distributed

addprocs()
@everywhere using LinearAlgebra

for worker in workers()
    threads, blas = remotecall_fetch(() -> (Threads.nthreads(), BLAS.get_num_threads()), worker)
    println("worker $worker: $threads Julia threads, $blas BLAS threads")
end
