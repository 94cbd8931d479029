"""Writes a call's pickles. Only this file needs cloudpickle on the submitter's side."""

import marshal
import os
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from . import _task


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Importing cloudpickle would triple the cost of a short call, so its small helpers travel as code."""

    def reducer_override(self, value: object) -> Any:
        is_helper = isinstance(value, FunctionType) and str(value.__module__).startswith("cloudpickle.")
        return (is_helper and as_code(value)) or super().reducer_override(value)


def as_code(helper: Any) -> object:
    """`None` unless it needs nothing but `sys` and `types`."""
    code = helper.__code__
    needs = (names_in(code) & helper.__globals__.keys()) - {"__builtins__", "sys", "types"}
    if needs or helper.__defaults__ or helper.__kwdefaults__ or helper.__closure__:
        return None
    return _task.helper_of, (marshal.dumps(code),)


def names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(
        *(names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    )


def store(path: str, value: object) -> Exception | None:
    """Gives the error, which is the future's, as it is in a process pool."""
    try:
        with open(path, "xb", opener=_task.private) as file:
            Pickler(file).dump(value)
    except Exception as error:
        with suppress(OSError):
            os.remove(path)
        return error
    return None
