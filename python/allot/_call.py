"""One call of an executor: its future, and how its job's end becomes a value or an exception."""

import os
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from ._command import AllotError
from ._task import RAISED, describe, is_there
from ._values import JobStatus

Value = TypeVar("Value")


class RemoteTraceback(Exception):
    """The cause of an exception that a call raised in its job."""


class Call(Future[Value]):
    """A future that also has its job's `id`, from the moment that is submitted."""

    def __init__(self, stem: str, request: object, on_cancel: Callable[["Call[Value]"], None]) -> None:
        super().__init__()
        self.id: str | None = None
        self._stem = stem
        self._request = request
        self._on_cancel = on_cancel
        self._deciding = threading.Lock()
        self._withdrawn = False
        self._owner = os.getpid()

    def cancel(self) -> bool:
        """True only if the function has not started, and then it never will."""
        # A forked child that ends closes its copy of a map, which would cancel its parent's calls.
        if os.getpid() != self._owner:
            return False
        with self._deciding:
            is_first = not (self._withdrawn or self.running() or self.done()) and self._withdraw()
        if not self._withdrawn:
            return False
        super().cancel()
        if is_first:
            # `wait` and `as_completed` learn of a cancel only from this.
            self.set_running_or_notify_cancel()
            self._on_cancel(self)
        return True

    def _withdraw(self) -> bool:
        try:
            os.remove(f"{self._stem}.waiting")
            self._withdrawn = True
        except FileNotFoundError:
            self.set_running_or_notify_cancel()
        return self._withdrawn

    def _start(self) -> bool:
        """Marks it as running. False if it is cancelled or done."""
        with self._deciding:
            if not (self._withdrawn or self.running() or self.done()):
                self.set_running_or_notify_cancel()
            return self.running()

    def _fail(self, error: BaseException) -> None:
        if self._start():
            self.set_exception(error)

    def _path(self, status: JobStatus) -> str:
        return f"{self._stem}.rank-{status.failed_rank or 0}"

    def _is_late(self, status: JobStatus) -> bool:
        is_promised = status.state == "completed" or (status.state, status.exit_code) == ("failed", RAISED)
        return is_promised and not is_there(self._path(status))

    def _outcome(self, status: JobStatus) -> Any:
        """Its value. Otherwise it raises what the future is to raise."""
        # A job that was told to stop has not finished its work, whatever it returned.
        if status.state not in ("completed", "failed") or not is_there(self._path(status)):
            raise ended_badly(status)
        with open(self._path(status), "rb") as file:
            kind, details = pickle.load(file)
            if kind == "refusal":
                raise AllotError("failed", f"{status.id}: {details[0]}", details[1], status)
            if kind == "exception":
                forms, summary, text = details
                cause = RemoteTraceback(f"in {status.id} on {status.host}\n{text.rstrip()}")
                raise rebuilt(forms, summary, status) from cause
            if status.state != "completed":
                raise ended_badly(status)
            try:
                return pickle.load(file)
            except Exception as error:
                message = f"the result of {status.id} cannot be unpickled here: {describe(error)}"
                raise AllotError("failed", message, None, status) from error


def rebuilt(forms: list[bytes], summary: str, status: JobStatus) -> BaseException:
    """The first form that gives the exception as it was, else the first that gives one at all."""
    errors: list[BaseException] = []
    for form in forms:
        with suppress(Exception):
            error = pickle.loads(form)
            if isinstance(error, tuple):
                kind, args, attributes = error
                error = kind.__new__(kind)
                error.args = args
                vars(error).update(attributes)
            if describe(error) == summary:
                errors.insert(0, error)
                break
            errors.append(error)
    message = f"{status.id} raised an exception that cannot be pickled and unpickled: {summary}"
    return errors[0] if errors else AllotError("failed", message, None, status)


def ended_badly(status: JobStatus) -> AllotError:
    if status.state == "completed":
        message = f"{status.id} ended with no result: the function ended its process, or its file never came"
    else:
        code = f" with status {status.exit_code}" if status.state == "failed" and status.exit_code else ""
        reason = f": {status.reason}" if status.reason else ""
        message = f"{status.id} ended as {status.state}{code}{reason}"
    lines = [*(status.last_lines or ()), f"see allot status {status.id}"]
    return AllotError("failed", message, "\n  ".join(lines), status)
