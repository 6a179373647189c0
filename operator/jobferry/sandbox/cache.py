"""The cache of downloaded programs. An entry is whole or absent."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn

ReportBytes = Callable[[int, int], None]
"""Takes the bytes that have arrived, and those that are expected."""


def root() -> Path:
    if chosen := os.environ.get("JOBFERRY_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jobferry").resolve()


def entry(
    name: str,
    contents: object,
    fill: Callable[[Path, Path, ReportBytes], None],
    usable: Callable[[Path], bool] = lambda _: True,
) -> Path:
    """Return the cached directory for these contents.

    If it is missing or not `usable`, `fill(target, scratch, report)` makes it.
    """
    path = root() / f"{name}-{hashlib.sha256(repr(contents).encode()).hexdigest()[:10]}"
    if path.is_dir() and usable(path):
        return path
    with _lock():
        if path.is_dir() and usable(path):
            return path
        staging = root() / "incomplete"
        # A download that was killed leaves this behind.
        shutil.rmtree(staging, ignore_errors=True)
        target, scratch = staging / "target", staging / "scratch"
        try:
            target.mkdir(parents=True)
            scratch.mkdir()
            with _progress(name) as report:
                fill(target, scratch, report)
            if path.exists():
                path.rename(staging / "outdated")
            target.rename(path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return path


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@contextlib.contextmanager
def _lock() -> Iterator[None]:
    """Hold the lock that lets only one sandbox at a time download."""
    root().mkdir(parents=True, exist_ok=True)
    with (root() / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            Console(stderr=True).out("Waiting for another sandbox's download", highlight=False)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _progress(name: str) -> Iterator[ReportBytes]:
    console = Console(stderr=True)
    console.out(f"Downloading {name} to {root()}", highlight=False)
    columns = (BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(name, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
