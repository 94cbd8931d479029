"""Adds up one number from each process, using only the JAX_ variables."""

import os

import jax
from jax.experimental.multihost_utils import process_allgather

jax.distributed.initialize(
    num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
    process_id=int(os.environ["JAX_PROCESS_ID"]),
)
total = process_allgather(jax.numpy.array(jax.process_index() + 1)).sum()
print(f"result {jax.process_index()}/{jax.process_count()} sum {int(total)}")
