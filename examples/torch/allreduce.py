"""Adds up 1, 2, ... over all ranks. The same file runs on a laptop and on many nodes.

    allot run --framework torch -- python examples/torch/allreduce.py
    allot submit --nodes 2 --gpus-per-node 4 --framework torch -- python examples/torch/allreduce.py
"""

import os
import socket

import torch
import torch.distributed as dist

on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
if on_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo")

total = torch.tensor([dist.get_rank() + 1], device=device)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} on {socket.gethostname()}: sum {total.item()}\n", end="")
dist.destroy_process_group()
