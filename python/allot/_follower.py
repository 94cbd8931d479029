"""One `allot api` process that follows all of an executor's sweeps."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from ._command import AllotError, Connection, Env

# A follower that keeps dying this soon after its start is given up.
SHORT_LIFE_SECONDS = 10
MOST_SHORT_LIVES = 5


class Follower:
    """`hear` is called from a thread with each reply, or with `None` when it must be started again."""

    def __init__(self, env: Env, files: str, hear: Callable[[dict[str, Any] | None], None]) -> None:
        self._env = env
        self._files = files
        self._hear = hear
        self._connection: Connection | None = None
        self._connections: SimpleQueue[Connection | None] = SimpleQueue()
        self._last_end: AllotError | None = None
        # Now, since Python starts no thread once it has begun to exit.
        self._reader = threading.Thread(target=self._read, name="allot-follower", daemon=True)
        self._reader.start()

    def start(self, ids: list[str]) -> None:
        """Also in place of one that was killed. The records have all that it missed."""
        if self._last_end:
            raise self._last_end
        # Not in the caller's directory, which may be removed meanwhile.
        self._connection = Connection(self._env, "/")
        self._connections.put(self._connection)
        # If this program is killed, the follower outlives it, and removes the pickles.
        self._connection.send("tidy", files=self._files)
        for id in ids:
            self.follow(id)

    def follow(self, id: str) -> None:
        if self._connection:
            self._connection.send("wait", tag=id, id=id, progress=True)

    def close(self) -> None:
        if self._connection:
            self._connection.send("tidy")
            self._connection.hang_up()
        self._connections.put(None)
        self._reader.join()

    def _read(self) -> None:
        short_lives = 0
        while connection := self._connections.get():
            began = time.monotonic()
            try:
                for reply in connection.replies():
                    if reply["tag"]:
                        self._hear(reply)
            except AllotError as error:
                short_lives = short_lives + 1 if time.monotonic() - began < SHORT_LIFE_SECONDS else 0
                if short_lives >= MOST_SHORT_LIVES:
                    self._last_end = error
            connection.close()
            self._hear(None)
