"""Adds up one number from each task, with the ranks that Lightning works out for itself."""

import os

import torch
from lightning.fabric import Fabric

fabric = Fabric(accelerator="cpu", strategy="ddp", devices=int(os.environ["LOCAL_WORLD_SIZE"]))
fabric.launch()
total = fabric.all_reduce(torch.tensor(fabric.global_rank + 1), reduce_op="sum")
print(f"result {fabric.global_rank}/{fabric.world_size} sum {int(total)}")
