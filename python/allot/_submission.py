"""Sending a command, and following it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Literal, overload

from ._command import Connection, Env, ask
from ._values import JobStatus, frozen, listed, plain, snake_case


class Submission:
    """A submitted job or sweep. Dropping it, or interrupting a wait, leaves the job as it is."""

    def __init__(self, id: str, notes: Sequence[str] = (), env: Env = None) -> None:
        self.id = id
        self.notes = tuple(notes)
        self._env = env

    def status(self) -> JobStatus:
        return frozen(JobStatus, ask("status", self._env, id=self.id))

    def wait(self, timeout: float | None = None) -> JobStatus:
        """Returns however the job ends; `state` says how. Raises `TimeoutError` after `timeout` seconds."""
        # To a socket, 0 means something else.
        seconds = None if timeout is None else max(timeout, 0.001)
        try:
            return frozen(JobStatus, ask("wait", self._env, timeout=seconds, id=self.id))
        except TimeoutError:
            status = self.status()
        # Starting the command may have taken all of a short timeout.
        if status.state not in ("pending", "running"):
            return status
        raise TimeoutError(f"{self.id} is still {status.state} after {timeout} s")

    @overload
    def logs(self, *, follow: Literal[False] = False, **options: Any) -> str: ...
    @overload
    def logs(self, *, follow: Literal[True], **options: Any) -> Iterator[str]: ...
    def logs(self, *, follow: bool = False, **options: Any) -> str | Iterator[str]:
        """Its output so far; with `follow`, piece by piece until it ends."""
        pieces = self._pieces(follow=follow, **options)
        return pieces if follow else "".join(pieces)

    def _pieces(self, **options: object) -> Iterator[str]:
        with closing(Connection(self._env)) as connection:
            connection.send("logs", id=self.id, **options)
            yield from (reply["event"] for reply in connection.answers() if "event" in reply)

    def results(self) -> list[dict[str, Any]]:
        """A row for each item, with what it wrote to `ALLOT_RESULT`. It does not wait."""
        rows = ask("results", self._env, id=self.id)
        return [_respelt({**row, "used": _respelt(row["used"])}) for row in rows]

    def cancel(self) -> None:
        ask("cancel", self._env, id=self.id)

    def __repr__(self) -> str:
        return f"Submission({self.id!r})"


def _respelt(data: dict[str, Any]) -> dict[str, Any]:
    return {snake_case(key): value for key, value in data.items()}


def submit(command: Sequence[str | os.PathLike[str]], *, env: Env = None, **options: Any) -> Submission:
    """Sends a command: `allot.submit(["python", "train.py"], gpus=1, time="2h")`.

    The options are the library's and a request's fields, in snake_case. In a sweep, `request` may
    be a function of the item.
    """
    if callable(request := options.get("request")):
        del options["request"]
        items = options["each"] = None if options.get("each") is None else listed(options["each"])
        if options.get("grid"):
            options = plain(options)
            items = ask("check", env, command=command, options=options)["items"]
        if items is None:
            raise TypeError("a request that is a function needs each or grid")
        options["request"] = [request(item) for item in items]
    return Submission(**ask("submit", env, command=command, options=options), env=env)


def attach(id: str, *, env: Env = None) -> Submission:
    """A job that was submitted earlier, from any process of this user."""
    return Submission(ask("status", env, id=id)["id"], env=env)
