"""What this process has, and may hold."""

import json
import os
import subprocess
import sys
from typing import Any

from ._command import AllotError, Connection, Env, start
from ._values import Job, Node, frozen


def job(*, env: Env = None) -> Job:
    """What this process may use, now: `DataLoader(data, num_workers=allot.job().cpus)`."""
    return frozen(Job, _report("job", env))


def node(*, env: Env = None) -> Node:
    """What is installed, whatever the job holds. To size work, use `job`."""
    return frozen(Node, _report("node", env))


def _report(name: str, env: Env) -> Any:
    pipe = subprocess.PIPE
    with start(name, "--json", stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env) as process:
        output, errors = process.communicate()
    if process.returncode != 0 or not output:
        raise AllotError("failed", f"allot {name} failed: {errors.decode(errors='replace').strip()}")
    return json.loads(output)


def stop_requested() -> bool:
    """Whether the job has been warned of its time limit. It is cheap enough for every step of a loop."""
    return os.path.exists(os.environ.get("ALLOT_STOP_FILE", ""))


# Dropping a lease must not free cards that are still in use.
_held: set["Lease"] = set()


class Lease:
    """A hold on some of this machine's GPUs. `env` is the whole environment that shows them alone."""

    def __init__(self, connection: Connection, held: dict[str, Any]) -> None:
        self._connection = connection
        self.id: str = held["id"]
        self.gpu_ids: tuple[str, ...] = tuple(held["gpuIds"])
        self.env: dict[str, str] = held["env"]
        self.warnings: tuple[str, ...] = tuple(held["warnings"])
        _held.add(self)

    def release(self) -> None:
        """Lets go. The cards are free once every child that was given `env` has ended too."""
        self._connection.close()
        _held.discard(self)

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"Lease(id={self.id!r}, gpu_ids={self.gpu_ids!r})"


def lease(*, env: Env = None, **options: Any) -> Lease:
    """Waits for GPUs that no one else holds, and keeps them until `release()` or this process's end."""
    connection = Connection(env)
    try:
        connection.send("lease", options=options)
        answers = connection.answers()
        while "waiting" in (event := next(answers)["event"]):
            print(f"allot: {event['waiting']}", file=sys.stderr, flush=True)
        return Lease(connection, event["held"])
    except BaseException:
        connection.close()
        raise
