import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

# Only a hang takes this long.
PATIENCE = 120


def until(check):
    """Waits for a condition, not for a delay. Returns its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def hold(name):
    """Runs from the file `NAME.began` until the file `NAME` is there."""
    Path(f"{name}.began").write_text(str(os.getpid()))
    until(Path(name).exists)
    return name


def began(name):
    """The pid of `hold(name)`."""
    path = Path(f"{name}.began")
    return int(until(lambda: path.exists() and path.read_text()))


def lives(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def api_children():
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            parent = int((process / "stat").read_text().rpartition(") ")[2].split()[1])
            if parent == os.getpid() and (process / "cmdline").read_bytes().endswith(b"\0api\0"):
                pids.append(int(process.name))
        except OSError:
            continue
    return pids


def script(text):
    """Starts a user's program, as the leader of a terminal's group. It has `allot`, `hold` and `began`."""
    head = (
        "import os, signal, sys, allot\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"sys.path.append({os.path.dirname(__file__)!r})\n"
        "from support import began, hold\n"
    )
    Path("program.py").write_text(head + textwrap.dedent(text))
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-Wignore::DeprecationWarning", "program.py"],
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
    )


def pickles():
    return list(Path().glob(".allot-calls-*"))
