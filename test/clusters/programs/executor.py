"""One script for every scheduler. It prints what it saw as JSON."""

import asyncio
import concurrent.futures
import json
import time
import traceback
from pathlib import Path

import dask

import allot


def where(number):
    return [number * factor, allot.job().scheduler]


def divide(by):
    return 1 / by


async def from_asyncio(pool):
    return await asyncio.get_running_loop().run_in_executor(pool, lambda: factor + 1)


def from_dask(pool):
    return dask.delayed(sum)([dask.delayed(abs)(-2), 3]).compute(scheduler=pool)


factor = 10
seen = {}
with allot.Executor(memory="300M") as pool, concurrent.futures.ThreadPoolExecutor() as threads:
    mapped, raised = pool.map(where, [1, 2, 3]), pool.submit(divide, 0)
    computed = threads.submit(from_dask, pool)
    seen["asyncio"] = asyncio.run(from_asyncio(pool))
    seen["map"] = list(mapped)
    seen["raised"] = repr(raised.exception())
    seen["traceback"] = "return 1 / by" in "".join(traceback.format_exception(raised.exception()))
    seen["dask"] = computed.result()

    sleeper = pool.submit(time.sleep, 600)
    while not sleeper.running():
        time.sleep(0.05)
    with allot.Executor(memory="300M", after=sleeper.id) as later:
        unwanted = later.submit(Path("ran").touch)
        while not unwanted.id:
            time.sleep(0.05)
        seen["cancelled"] = [sleeper.cancel(), unwanted.cancel(), allot.attach(unwanted.id).wait().state]
    allot.attach(sleeper.id).cancel()
    seen["removed"] = sleeper.exception().state

seen["left"] = [path.name for path in Path().iterdir() if path.match(".allot-calls-*") or path.name == "ran"]
print(json.dumps(seen))
