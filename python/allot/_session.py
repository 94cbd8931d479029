"""An executor's work from its first open call to its last: a private directory, a thread and a follower."""

import json
import logging
import os
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from . import _task
from ._call import Call
from ._command import AllotError, ask
from ._follower import Follower
from ._values import JobStatus, frozen

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

COMMAND = [sys.executable, _task.__file__]
# Calls and cancels that come in a loop go to the scheduler together: after a pause, or at the latest then.
PAUSE_SECONDS = 0.05
GATHER_SECONDS = 2

log = logging.getLogger("allot")


@dataclass(frozen=True)
class Settings:
    options: dict[str, Any]
    env: dict[str, str]
    cwd: str
    job_directory: str
    notes_seen: set[str]


class Session:
    """`add` is called under `lock`, and only while it `is_open`. Private methods run in its own thread."""

    def __init__(self, settings: Settings, lock: "threading.RLock") -> None:
        self.is_open = True
        self.ended = threading.Event()
        self._settings = settings
        self._lock = lock
        self._directory = tempfile.mkdtemp(prefix=".allot-calls-", dir=settings.job_directory)
        # So that the pickles are neither committed nor frozen.
        with open(os.path.join(self._directory, ".gitignore"), "w", opener=_task.private) as file:
            file.write("*\n")
        self._events: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._groups = 0
        self._calls: dict[Call[Any], int] = {}
        self._calls_left: Counter[int] = Counter()
        self._unsent: dict[tuple[str, str], list[Call[Any]]] = {}
        self._cancelled: list[Call[Any]] = []
        self._cancelling_all = 0
        self._gathered: list[float] = []
        self._sweeps: dict[str, dict[str, Call[Any]]] = {}
        self._late: dict[Call[Any], tuple[JobStatus, float]] = {}
        self._follower = Follower(settings.env, self._directory, partial(self._post, self._hear))
        self._thread = threading.Thread(target=self._run, name="allot-executor", daemon=True)
        self._thread.start()

    def add(
        self, function: object, label: str, arguments: list[Arguments], requests: list[Any]
    ) -> list[Call[Any]]:
        """Pickles them now, so that the caller may change them afterwards."""
        from ._pickling import store

        self._groups += 1
        group = self._groups
        stem = os.path.join(self._directory, str(group))
        on_cancel = partial(self._post, self._note_cancel)
        calls = [Call[Any](f"{stem}-{at}", request, on_cancel) for at, request in enumerate(requests)]
        try:
            shared_error = store(f"{stem}.function", function)
            for call, own in zip(calls, arguments, strict=True):
                if error := shared_error or store(f"{call._stem}.waiting", own):
                    call._fail(error)
            good = [call for call in calls if not call.done()]
            self._calls_left[group] = len(good)
            self._calls.update(dict.fromkeys(good, group))
            # Single calls share a sweep only if their requests are equal, since a refusal fails all of it.
            self._post(self._queue, (label, json.dumps(requests) if len(calls) == 1 else stem), good)
        except BaseException:
            self._post(self._queue, (label, stem), [])
            raise
        return calls

    def cancel_waiting(self) -> None:
        """As one, however long the loop takes, so that the scheduler is told of sweeps and not of items."""
        self._post(self._note_cancelling_all, 1)
        try:
            for call in list(self._calls):
                call.cancel()
        finally:
            self._post(self._note_cancelling_all, -1)

    def interrupt(self) -> None:
        """Ends the running jobs too."""
        error = AllotError("failed", "the job was cancelled, since the program was interrupted")
        error.state = "cancelled"
        self.cancel_waiting()
        self._post(self._give_up, error)

    def wait(self) -> None:
        if threading.current_thread() is self._thread:
            raise RuntimeError("a future's callback cannot wait for its own executor")
        self.ended.wait()

    def _post(self, action: Callable[..., object], *arguments: object) -> None:
        self._events.put(partial(action, *arguments))

    def _run(self) -> None:
        try:
            self._follower.start([])
            while self.is_open:
                self._step()
                if not self._calls:
                    with self._lock:
                        self.is_open = bool(self._calls)
        except BaseException as error:
            with self._lock:
                self.is_open = False
            self._give_up(error)
        finally:
            shutil.rmtree(self._directory, ignore_errors=True)
            self._follower.close()
            self.ended.set()

    def _step(self) -> None:
        with suppress(Empty):
            self._events.get(timeout=PAUSE_SECONDS if self._gathered else 0.5 if self._late else None)()
        if not self._events.empty():
            return
        now = time.monotonic()
        times = self._gathered
        if times and now >= min(times[-1] + PAUSE_SECONDS, times[0] + GATHER_SECONDS):
            times.clear()
            if not self._cancelling_all:
                self._send_what_fits()
                self._cancel_jobs()
        for call, (status, deadline) in list(self._late.items()):
            if now > deadline or not call._is_late(status):
                self._finish(call, status)

    def _queue(self, key: tuple[str, str], calls: list[Call[Any]]) -> None:
        self._unsent.setdefault(key, []).extend(calls)
        self._gathered.append(time.monotonic())

    def _note_cancel(self, call: Call[Any]) -> None:
        self._cancelled.append(call)
        self._gathered.append(time.monotonic())

    def _note_cancelling_all(self, change: int) -> None:
        self._cancelling_all += change
        self._gathered.append(time.monotonic())

    def _send_what_fits(self) -> None:
        """The command holds each sweep to `max_running`. This holds them all to it together."""
        most = self._settings.options.get("max_running") or sys.maxsize
        for key in list(self._unsent):
            calls = [call for call in self._unsent[key] if not call.done()]
            busy = sum(min(most, len(items)) for items in self._sweeps.values())
            room = most - busy if busy else len(calls)
            self._unsent[key] = calls[room:]
            if not self._unsent[key]:
                del self._unsent[key]
            self._send(key[0], calls[:room])

    def _send(self, label: str, calls: list[Call[Any]]) -> None:
        if not calls:
            return
        settings = self._settings
        for_task = [self._directory, sys.implementation.cache_tag, *map(os.path.abspath, sys.path)]
        variables = {_task.SETTINGS: "\n".join(for_task)}
        options = {
            **settings.options,
            "each": [os.path.basename(call._stem) for call in calls],
            "variables": {**(settings.options.get("variables") or {}), **variables},
        }
        if calls[0]._request is not None:
            options["request"] = [call._request for call in calls]
        command = [*COMMAND, label, "{}"]
        try:
            sent = ask(
                "submit", settings.env, settings.cwd, command=command, options=options, files=self._directory
            )
        except AllotError as error:
            return self._fail(calls, error)
        for note in sent["notes"]:
            if note not in settings.notes_seen:
                settings.notes_seen.add(note)
                log.warning("allot: note: %s", note)
        items = self._sweeps[sent["id"]] = {}
        for number, call in enumerate(calls, 1):
            call.id = f"{sent['id']}_{number}"
            items[call.id] = call
        self._follower.follow(sent["id"])

    def _hear(self, reply: dict[str, Any] | None) -> None:
        if reply is None:
            return self._follower.start(list(self._sweeps))
        items = self._sweeps.get(reply["tag"], {})
        if "error" in reply:
            self._cancel([reply["tag"]] if items else [])
            return self._fail(list(items.values()), AllotError(**reply["error"]))
        if "result" in reply:
            # Whatever else went wrong, no future may outlast its sweep.
            unheard = [call for call in items.values() if call not in self._late]
            return self._fail(unheard, AllotError("failed", f"{reply['tag']} ended with no word of it"))
        for data in reply["event"]:
            call = items.get(f"{reply['tag']}_{data['id'].rpartition('_')[2]}")
            if not call or not call._start() or data["state"] == "running":
                continue
            status = frozen(JobStatus, data)
            if call._is_late(status):
                self._late.setdefault(call, (status, time.monotonic() + _task.LATE_FILE_SECONDS))
            else:
                self._finish(call, status)

    def _finish(self, call: Call[Any], status: JobStatus) -> None:
        try:
            settle = partial(call.set_result, call._outcome(status))
        except BaseException as error:
            settle = partial(call.set_exception, error.with_traceback(None))
        # A thousand silent calls should not leave a thousand files.
        if status.state == "completed" and status.output and not self._settings.options.get("output"):
            remove_if_empty(status.output)
        self._forget(call)
        settle()

    def _cancel_jobs(self) -> None:
        calls, self._cancelled = self._cancelled, []
        ids = [call.id for call in calls if call.id and call in self._calls]
        for call in calls:
            self._forget(call)
        # A sweep that has no other call left goes as a whole.
        self._cancel([id if sweep_of(id) in self._sweeps else sweep_of(id) for id in ids])

    def _cancel(self, ids: list[str]) -> None:
        try:
            if ids:
                ask("cancel", self._settings.env, "/", id=list(dict.fromkeys(ids)))
        except AllotError as error:
            log.warning("allot: warning: %s may still be in the queue: %s", ids[0], error)

    def _give_up(self, error: BaseException) -> None:
        self._unsent.clear()
        self._cancel(list(self._sweeps))
        self._fail(list(self._calls), error)

    def _fail(self, calls: list[Call[Any]], error: BaseException) -> None:
        for call in calls:
            is_started = call._start()
            self._forget(call)
            if is_started:
                call.set_exception(error)

    def _forget(self, call: Call[Any]) -> None:
        group = self._calls.pop(call, None)
        if group is None:
            return
        self._late.pop(call, None)
        if self._unsent:
            self._gathered.append(time.monotonic())
        if call.id:
            items = self._sweeps[sweep_of(call.id)]
            del items[call.id]
            if not items:
                del self._sweeps[sweep_of(call.id)]
        paths = [f"{call._stem}.{end}" for end in ("waiting", "taken", "rank-0")]
        self._calls_left[group] -= 1
        if self._calls_left[group] == 0:
            del self._calls_left[group]
            paths.append(os.path.join(self._directory, f"{group}.function"))
        for path in paths:
            with suppress(OSError):
                os.remove(path)


def sweep_of(item_id: str) -> str:
    return item_id.rpartition("_")[0]


def remove_if_empty(path: str) -> None:
    # Read, since a network file system may still give an old size.
    with suppress(OSError), open(path, "rb") as file:
        if not file.read(1):
            os.remove(path)
