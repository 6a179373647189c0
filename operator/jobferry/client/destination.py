"""Writes the files of a copy, each whole or not at all, and remembers them until the copy is complete."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from jobferry.api.paths import steps_inside
from jobferry.client.errors import JobferryError


@dataclass(frozen=True)
class File:
    """One file to copy."""

    source: str
    target: Path
    size: int
    time: int
    mode: int

    @property
    def version(self) -> str:
        return json.dumps([self.source, self.size, self.time])


def checked_steps(path: str) -> list[str]:
    try:
        return steps_inside(path)
    except ValueError as error:
        raise JobferryError(str(error)) from error


def local_path(destination: Path, listed: str) -> Path:
    """Return where a listed file goes.

    The site chose the name, so it is refused if it leads out of the destination, even through a local
    symbolic link.
    """
    target = destination.joinpath(*checked_steps(listed))
    if not target.resolve().is_relative_to(destination.resolve()):
        raise JobferryError(f"{target} leads out of {destination} by a symbolic link")
    return target


class Destination:
    """The local side of one copy. If that breaks off, the same command goes on from the files that it leaves.

    Size and time alone would not do: two tasks' files can agree in both.
    """

    def __init__(self, folder: Path, origin: str) -> None:
        """`origin` tells this copy from that of any other job, run, task or path."""
        self._origin = origin
        self._notes = folder / f".jobferry-{_short(origin)}"
        self._done = set(self._notes.read_text().splitlines()) if self._notes.is_file() else set()
        self._new: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self.save()
        else:
            self._notes.unlink(missing_ok=True)

    def save(self) -> None:
        """Put down which files are whole, in case the copy breaks off."""
        if self._new:
            with self._notes.open("a") as notes:
                notes.write("".join(f"{version}\n" for version in self._new))
            self._new.clear()

    def has(self, file: File) -> bool:
        return (
            file.version in self._done and file.target.is_file() and file.target.stat().st_size == file.size
        )

    def partial(self, file: File) -> str:
        """Return the path of the file's start, which becomes the file once it is whole."""
        return os.path.join(os.path.dirname(file.target), f".jobferry-{_short(self._origin + file.version)}")

    def open(self, file: File, *, goes_on: bool) -> int:
        """Open the file's start for writing, and return the descriptor."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | (os.O_APPEND if goes_on else os.O_TRUNC)
        try:
            return os.open(self.partial(file), flags, file.mode)
        except OSError as error:
            raise JobferryError(f"Cannot write {file.target}: {error.strerror}") from error

    def finish(self, file: File) -> None:
        if os.path.exists(file.target) and not os.path.isfile(file.target):
            os.unlink(self.partial(file))
            raise JobferryError(f"{file.target} exists, and is no plain file")
        os.replace(self.partial(file), file.target)
        self._new.append(file.version)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
