"""The parent process of one daemon: `python -m jobferry.sandbox.keeper DIRECTORY LOG`.

Each line on standard input is a command to start, and is answered with a process id. The input ends when
the sandbox closes or dies, even of SIGKILL; everything that descends from the commands is then killed.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
# Only a process that is stuck in the kernel outlasts this.
KILL_TIMEOUT = 30


def kill_descendants(ancestor: psutil.Process) -> None:
    """Kill every descendant of a process, until none is left."""
    deadline = time.monotonic() + KILL_TIMEOUT
    # A process may fork between the listing and the signal.
    while (descendants := ancestor.children(recursive=True)) and time.monotonic() < deadline:
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _prepare_child() -> None:
    """Reset the signals of a new daemon, and make it die with its keeper."""
    # An ignored signal stays ignored across exec, all the way down to the jobs.
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _hold(directory: Path) -> None:
    """Make the janitor of any enclosing directory wait until this process has ended."""
    for path in (directory, *directory.parents):
        with contextlib.suppress(OSError):
            fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)


def main(directory: Path, log: Path) -> None:
    """Start each command that arrives on standard input, and kill all descendants when the input ends."""
    # Ignoring SIGCHLD leaves the reaping to the kernel.
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Jobs detach themselves from their daemon. This makes them our children instead of init's.
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    _hold(directory)
    try:
        for line in sys.stdin:
            command = json.loads(line)
            with log.open("ab") as output:
                child = subprocess.Popen(
                    command["argv"],
                    env=command["env"],
                    cwd=directory,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    umask=0o022,
                    start_new_session=True,
                    preexec_fn=_prepare_child,
                )
            print(child.pid, flush=True)
    finally:
        kill_descendants(psutil.Process())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
