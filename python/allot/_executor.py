"""`concurrent.futures` on any scheduler."""

import atexit
import concurrent.futures
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, ParamSpec, TypeVar

from ._call import Call
from ._command import AllotError, Env, ask
from ._session import COMMAND, Arguments, Session, Settings
from ._values import plain

Params = ParamSpec("Params")
Value = TypeVar("Value")

# Those of all executors. A forked child has none of their threads.
_sessions: set[Session] = set()
os.register_at_fork(after_in_child=_sessions.clear)


class Executor(concurrent.futures.Executor):
    """Runs each call as a job: `with allot.Executor(gpus=1) as pool: pool.map(train, rates)`.

    It takes the options of `allot.submit`, and `request` may be a function of a call's arguments.
    Calls run in the directory, and with the variables, that the program has now.
    """

    def __init__(
        self,
        *,
        request: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
        env: Env = None,
        **options: Any,
    ) -> None:
        if not find_spec("cloudpickle"):
            raise ModuleNotFoundError("allot.Executor needs cloudpickle: install it with pip or conda")
        for name in ("each", "grid", "file"):
            if options.get(name) is not None:
                raise AllotError("usage", f"an executor runs functions, and takes no {name}", "use map")
        self._request = request if callable(request) else None
        options = plain({**options, "request": None if self._request else request})
        env = dict(os.environ if env is None else env)
        place = ask("check", env, command=COMMAND, options={**options, "each": ["1"]})
        if not place["sharesFiles"]:
            message = f"an executor needs nodes that see your files, and jobs on {place['scheduler']} do not"
            raise AllotError("unsupported", message, "use allot.submit")
        self._settings = Settings(options, env, os.getcwd(), place["directory"], set())
        # Dask reads it, to know how many calls to keep open.
        self._max_workers = options.get("max_running")
        self._lock = threading.RLock()
        self._sessions: list[Session] = []
        self._is_shut_down = False
        self._owner = os.getpid()

    def submit(
        self, fn: Callable[Params, Value], /, *args: Params.args, **kwargs: Params.kwargs
    ) -> Call[Value]:
        """Returns at once. Calls that are submitted in a loop go to the scheduler as one sweep."""
        return self._add(fn, _label(fn), [(args, kwargs)])[0]

    def map(
        self,
        fn: Callable[..., Value],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **newer: Any,
    ) -> Iterator[Value]:
        """One sweep, with an item for each `chunksize` calls."""
        if any(value is not None for value in newer.values()):  # Python 3.14's buffersize
            return super().map(fn, *iterables, timeout=timeout, chunksize=chunksize, **newer)
        if chunksize < 1 or (chunksize > 1 and self._request):
            raise ValueError("chunksize must be 1 or more, and 1 with a request for each call")
        deadline = None if timeout is None else time.monotonic() + timeout
        rows = list(zip(*iterables, strict=False))
        if chunksize == 1:
            return _in_order(self._add(fn, _label(fn), [(row, {}) for row in rows]), deadline)
        chunks = [rows[at : at + chunksize] for at in range(0, len(rows), chunksize)]
        arguments: list[Arguments] = [((each,), {}) for each in chunks]
        calls = self._add(lambda chunk: [fn(*row) for row in chunk], _label(fn), arguments)
        return chain.from_iterable(_in_order(calls, deadline))

    def _add(self, function: object, label: str, arguments: list[Arguments]) -> list[Call[Any]]:
        if os.getpid() != self._owner:
            raise RuntimeError("a forked process needs an executor of its own")
        requests = [self._request_for(*each) for each in arguments]
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if not (self._sessions and self._sessions[-1].is_open):
                self._open_session()
            return self._sessions[-1].add(function, label, arguments, requests)

    def _request_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        if not self._request:
            return None
        request = self._request(*args, **kwargs)
        if not isinstance(request, Mapping):
            raise TypeError(f"the request function must return a dict, and not {request!r}")
        return plain(request)

    def _open_session(self) -> None:
        try:
            session = Session(self._settings, self._lock)
        except OSError as error:
            hint = "give cwd a directory that you and the nodes can write to"
            raise AllotError("failed", f"the calls cannot be stored: {error}", hint) from error
        self._sessions = [*(each for each in self._sessions if not each.ended.is_set()), session]
        _sessions.difference_update([each for each in list(_sessions) if each.ended.is_set()])
        _sessions.add(session)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for session in self._close():
            if cancel_futures:
                session.cancel_waiting()
            if wait:
                session.wait()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _see_out(self._close(), is_interrupted=kind is not None and issubclass(kind, KeyboardInterrupt))

    def _close(self) -> list[Session]:
        """Takes no more calls, and gives the sessions that are this process's to end."""
        if os.getpid() != self._owner:
            return []
        with self._lock:
            self._is_shut_down = True
            return self._sessions


def _label(function: Any) -> str:
    """It stands in the job's command, so that `allot status`, `usage` and `learn` tell functions apart."""
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if code := getattr(function, "__code__", None):
        name = f"{os.path.basename(code.co_filename)}:{name}".replace("<lambda>", str(code.co_firstlineno))
    return re.sub(r"[^\w.:]", "", name) or "call"


def _in_order(calls: list[Call[Value]], deadline: float | None) -> Iterator[Value]:
    """As in every executor, results that nobody is left to take are cancelled."""
    calls.reverse()
    try:
        while calls:
            calls[-1].exception(None if deadline is None else deadline - time.monotonic())
            yield calls.pop().result()
    finally:
        for call in calls:
            call.cancel()


def _see_out(sessions: list[Session], is_interrupted: bool) -> None:
    """Waits for their calls. Ctrl-C, now or earlier, ends their jobs, as it does a process pool's workers."""
    try:
        if not is_interrupted:
            for session in sessions:
                session.wait()
    finally:
        for session in sessions:
            session.interrupt()
        for session in sessions:
            session.wait()


@atexit.register
def _at_exit() -> None:
    # At a prompt, the last error is not what ends the program.
    last_error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    _see_out(list(_sessions), is_interrupted=isinstance(last_error, KeyboardInterrupt))
