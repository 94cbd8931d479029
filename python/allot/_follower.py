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
    """`hear` is called from a thread with each reply, or with `None` when `revive` is due."""

    def __init__(self, env: Env, hear: Callable[[dict[str, Any] | None], None]) -> None:
        self._env = env
        self._hear = hear
        self._connection: Connection | None = None
        self._connections: SimpleQueue[Connection | None] = SimpleQueue()
        self._short_lives = 0
        self._last_end = AllotError("failed", "allot ended")
        # Now, since Python starts no thread once it has begun to exit.
        self._reader = threading.Thread(target=self._read, name="allot-follower", daemon=True)
        self._reader.start()

    def follow(self, id: str) -> None:
        if not self._connection:
            # Not in the caller's directory, which may be removed meanwhile.
            self._connection = Connection(self._env, "/")
            self._connections.put(self._connection)
        self._connection.send("wait", tag=id, id=id, progress=True)

    def revive(self, ids: list[str]) -> None:
        """Starts another in place of one that was killed. The records have all that it missed."""
        self._connection = None
        if ids and self._short_lives >= MOST_SHORT_LIVES:
            raise self._last_end
        for id in ids:
            self.follow(id)

    def close(self) -> None:
        if self._connection:
            self._connection.hang_up()
        self._connections.put(None)
        self._reader.join()

    def _read(self) -> None:
        while connection := self._connections.get():
            began = time.monotonic()
            try:
                for reply in connection.replies():
                    self._hear(reply)
            except AllotError as error:
                self._last_end = error
            connection.close()
            is_short = time.monotonic() - began < SHORT_LIFE_SECONDS
            self._short_lives = self._short_lives + 1 if is_short else 0
            self._hear(None)
