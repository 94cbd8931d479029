"""The one way to the `allot` command. `allot api --help` gives the protocol."""

import json
import os
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from ._values import JobStatus, plain

Env = Mapping[str, str] | None


class AllotError(Exception):
    """The one error that allot raises on purpose. Its `code` is stable, and its `message` is not.

    For an executor's call that gave no result, `status` is its job's and `state` says how that ended.
    """

    __module__ = "allot"

    def __init__(
        self, code: str, message: str, hint: str | None = None, status: JobStatus | None = None
    ) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint
        self.status = status
        self.state = status.state if status else None

    def __str__(self) -> str:
        return f"{self.message}\n  {self.hint}" if self.hint else self.message


def program() -> str:
    """The command that was installed with this package, whether or not its environment is active."""
    directory = os.path.dirname(__file__)
    # From PREFIX/lib/python3.X/site-packages/allot, or from the TARGET/allot of `pip install --target`.
    for _ in range(4):
        directory = os.path.dirname(directory)
        if os.path.exists(os.path.join(directory, "bin", "allot-bin")):
            return os.path.join(directory, "bin", "allot")
    return "allot"


def start(*words: str, **how: Any) -> "subprocess.Popen[bytes]":
    try:
        # In a session of its own, since what Ctrl-C ends is for Python to decide.
        return subprocess.Popen([program(), *words], start_new_session=True, **how)
    except OSError as error:
        hint = "install the allot-hpc wheel, or put allot on PATH" if error.filename == program() else None
        raise AllotError("command-not-found", f"allot cannot be started: {error}", hint) from None


class Connection:
    """One `allot api` process. It ends with this process, however that ends."""

    def __init__(self, env: Env = None, cwd: str | None = None) -> None:
        # Unlike a pipe, a socket can be hung up while a forked child still has a copy.
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._socket.setblocking(True)
            theirs.setblocking(True)
            self._process = start("api", stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=cwd)
        self._owner = os.getpid()

    def send(self, call: str, **more: object) -> None:
        line = json.dumps(plain({"call": call, **more}))
        # If it has died, `replies` says why.
        with suppress(OSError):
            self._socket.sendall(f"{line}\n".encode(), socket.MSG_NOSIGNAL)

    def replies(self, timeout: float | None = None) -> Iterator[dict[str, Any]]:
        """Raises when the process has ended, or has said nothing for `timeout` seconds."""
        self._socket.settimeout(timeout)
        last_words = b""
        with self._socket.makefile("rb") as lines, suppress(ConnectionError):
            for line in lines:
                if line.startswith(b'{"') and line.endswith(b"}\n"):
                    yield json.loads(line)
                else:
                    last_words = (last_words + line)[-2000:]
        said = last_words.decode(errors="replace").strip()
        raise AllotError("failed", f"allot ended with status {self._process.wait()}", said or None)

    def answers(self, timeout: float | None = None) -> Iterator[dict[str, Any]]:
        """The events and then the result of the one call that was sent."""
        for reply in self.replies(timeout):
            if "error" in reply:
                raise AllotError(**reply["error"])
            yield reply
            if "result" in reply:
                return

    def hang_up(self) -> None:
        """Ends its waits and leases, and lets it finish a submission."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Hangs up, and waits for its end. A forked child leaves it alone."""
        if os.getpid() == self._owner:
            self.hang_up()
            with suppress(OSError):
                self._socket.settimeout(None)
                while self._socket.recv(65536):
                    pass
            self._process.wait()
        self._socket.close()


def ask(call: str, env: Env, cwd: str | None = None, timeout: float | None = None, **more: object) -> Any:
    """A call's result, from a process of its own, which has this one's limits and umask as they are now."""
    with closing(Connection(env, cwd)) as connection:
        connection.send(call, **more)
        *_, last = connection.answers(timeout)
        return last["result"]
