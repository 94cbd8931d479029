"""Trains a small model, and saves when it is warned of its time limit. Any number of stops gives the same weights.

allot submit --nodes 2 --tasks-per-node 1 --time 4h --resume 20 --signal USR1@2m --framework torch -- python resume.py
"""

import argparse
import os
import signal
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

BATCH = 16

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--pause", type=float, default=0, help="seconds after each step, in place of real work")
options = parser.parse_args()

warned = False


def on_warning(_signal: int, _frame: object) -> None:
    global warned
    warned = True


def save(state: object, path: str) -> None:
    """By a rename, so that a kill leaves the last whole file."""
    torch.save(state, path + ".draft")
    os.replace(path + ".draft", path)


signal.signal(signal.SIGUSR1, on_warning)
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
inputs = torch.randn(options.steps * ranks * BATCH, 8)
data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

step = 0
if os.path.exists("checkpoint.pt"):
    checkpoint = torch.load("checkpoint.pt")
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    step = checkpoint["step"]
if rank == 0:
    print(f"starting at step {step}")

shared = torch.nn.parallel.DistributedDataParallel(model)
own_rows = range(step * ranks * BATCH + rank, len(data), ranks)
for batch, targets in DataLoader(data, batch_size=BATCH, sampler=own_rows, num_workers=2):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(shared(batch), targets).backward()
    optimizer.step()
    step += 1
    time.sleep(options.pause)
    # The warning reaches the nodes at slightly different moments, and all ranks must stop at the same step.
    stop = torch.tensor(int(warned))
    dist.all_reduce(stop)
    if stop:
        break

if rank == 0:
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "checkpoint.pt")
    print(f"saved at step {step}")
    if step == options.steps:
        save(model.state_dict(), "weights.pt")
dist.destroy_process_group()
