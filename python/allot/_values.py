"""The command's JSON as Python's values, and back."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar


class Frozen:
    """A JSON object, with its keys as attributes in snake_case and its lists as tuples."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{name} cannot be changed")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{name} cannot be changed")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and vars(self) == vars(other)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class Job(Frozen):
    """What this process was really given, as `allot job --json` has it."""

    scheduler: str
    kind: str
    id: str | None
    name: str | None
    array_index: int | None
    host: str
    hosts: tuple[str, ...]
    head_host: str
    port: int
    scratch_dir: str
    rank: int
    local_rank: int
    world_size: int
    local_world_size: int
    cpus: int
    memory_bytes: int
    gpus: int | None
    gpu_vendor: str | None
    gpu_ids: tuple[str, ...]
    gpu_uuids: tuple[str | None, ...]
    time_left_seconds: int | None
    sources: Any
    limits: tuple[Any, ...]
    warnings: tuple[str, ...]


class Node(Frozen):
    """What is installed, as `allot node --json` has it."""

    host: str
    cpus: int
    cores: int | None
    sockets: int | None
    numa_nodes: int | None
    memory_bytes: int
    gpus: int | None
    cards: tuple[Any, ...]
    cloud: Any
    warnings: tuple[str, ...]


class JobStatus(Frozen):
    """Where a job stands, as `allot status ID --json` has it. Only a sweep has the last three."""

    id: str
    scheduler: str
    state: str
    exit_code: int | None
    reason: str | None
    name: str | None
    command: tuple[str, ...]
    output: str | None
    host: str | None
    submitted_at: str
    expected_start_at: str | None
    started_at: str | None
    ended_at: str | None
    asked: Any
    used: Any
    attempts: tuple[Any, ...]
    warned: bool
    last_lines: tuple[str, ...] | None
    failed_rank: int | None
    advice: tuple[str, ...]
    code: Any
    warning: str | None
    retried_by: tuple[str, ...]
    expected_end_at: str | None
    counts: dict[str, int]
    items: "tuple[JobStatus, ...]"


Kind = TypeVar("Kind", bound=Frozen)

# Their keys are data, such as states or the names of variables.
TABLES = ("counts", "suggestedEnv")


def frozen(kind: type[Kind], data: Mapping[str, Any]) -> Kind:
    made = kind()
    for key, value in data.items():
        inner = JobStatus if key == "items" else Frozen
        vars(made)[snake_case(key)] = value if key in TABLES else _frozen_value(inner, value)
    return made


def _frozen_value(kind: type[Frozen], value: object) -> object:
    if isinstance(value, list):
        return tuple(_frozen_value(kind, each) for each in value)
    return frozen(kind, value) if isinstance(value, dict) else value


def snake_case(key: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key)


def listed(values: Any) -> list[Any]:
    # Iterating over a DataFrame would give the names of its columns.
    is_frame = hasattr(values, "columns") and hasattr(values, "to_dict")
    return list(values.to_dict("records") if is_frame else values)


def plain(value: Any) -> Any:
    """An option's value as JSON can hold it."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, (int, float)):
        # JSON has no infinity, and its readers round a long seed.
        return value if abs(value) < 2**53 else str(value)
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return f"{round(value.total_seconds())}s"
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return plain(value.tolist())
    if isinstance(value, Iterable):
        return [plain(each) for each in listed(value)]
    raise TypeError(f"allot takes text, numbers, paths, lists and dicts, and not {value!r}")
