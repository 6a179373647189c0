"""Removes directories or cgroups from a process of its own, which outlives a sandbox that is killed."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

# Long enough for the keepers to kill every process that still uses the path.
PATIENCE = 40


@contextlib.contextmanager
def removing(kind: Literal["directory", "cgroup"], *paths: Path) -> Iterator[None]:
    """Remove the paths when the block ends or this process dies, whichever comes first."""
    # Run as a file: the package imports this module, and -m would load it twice.
    argv = [sys.executable, "-I", "-S", __file__, kind, *map(str, paths)]
    janitor = subprocess.Popen(argv, stdin=subprocess.PIPE, cwd="/", start_new_session=True)
    try:
        yield
    finally:
        janitor.communicate()


def _retry(action: Callable[[], object]) -> None:
    """Repeat an action until it raises no OSError, for at most PATIENCE seconds."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            action()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _remove_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    # Keepers hold shared locks for as long as their daemons could write here.
    with contextlib.suppress(BlockingIOError):
        _retry(lambda: fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB))
    # Only root can empty a directory that a job made read-only.
    if os.geteuid() != 0:
        for parent, names, _ in os.walk(path):
            for child in (Path(parent, name) for name in names):
                if not child.is_symlink():
                    child.chmod(0o700)
    shutil.rmtree(path)


def _remove_cgroup(path: Path) -> None:
    def remove_tree() -> None:
        # Under cgroup v1 a frozen process does not die until it is thawed.
        for state in path.rglob("freezer.state"):
            state.write_text("THAWED")
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)

    _retry(remove_tree)


def main(kind: str, paths: list[Path]) -> None:
    """Wait until standard input ends, as it does when the sandbox closes or dies, then remove the paths."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    remove = _remove_cgroup if kind == "cgroup" else _remove_directory
    for path in filter(Path.exists, paths):
        try:
            remove(path)
        except OSError as error:
            print(f"jobferry: could not remove {path}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], [Path(argument) for argument in sys.argv[2:]])
