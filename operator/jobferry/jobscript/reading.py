"""Reads pieces of a job's files for its user. Below the folder that it starts in, it follows no link."""

import asyncio
import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import join, quote

from jobferry.api.paths import steps_inside
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript.job_files import shell_path
from jobferry.jobscript.layout import FOLDER_NAME
from jobferry.transport.shell import Reply, Shell
from jobferry.transport.shell_source import fill, load

MAX_READ = 4 * 2**20
# The connection's other sessions stay free for the backend's worker.
_SESSIONS = 2
# Below the shell's own, which would close the worker's connection.
_TIMEOUT = 90
_ABSENT = 44
MOST_FOLDERS = 20_000
_TIME = re.compile(rf"^time ([0-9]{{1,12}}) \./({FOLDER_NAME})$", re.MULTILINE)
_NOTE = re.compile(rf"^\./({FOLDER_NAME})/deleted:([-.a-z0-9]+) ([A-Za-z]+)$", re.MULTILINE)
_SIZE = re.compile(rf"^([0-9]{{1,18}})\s+\./({FOLDER_NAME})$", re.MULTILINE)
_FUNCTIONS = "\n".join(
    [
        load(__package__, "refresh.sh"),
        fill(load(__package__, "login/reading.sh"), absent=_ABSENT, max_read=MAX_READ),
    ]
)


class Unreadable(Exception):
    """This file cannot be read, although the site answers."""


@dataclass(frozen=True)
class Piece:
    """A part of a file."""

    size: int
    """Of the whole file."""
    offset: int
    data: bytes


@dataclass(frozen=True)
class FolderEntry:
    """One file or folder in a listing."""

    kind: str
    """d for a folder, f for a file, x for an executable one, l for a link, and o for anything else."""
    path: str


@dataclass(frozen=True)
class FolderFacts:
    """What a site knows of one job's folder."""

    name: str
    age: int
    """The seconds since an attempt began in it, or since its job was deleted."""
    size: int | None
    """In bytes. None if it was not measured in time."""
    job: str | None
    result: str | None
    """The name and the last reason of a job that has been deleted."""


class FileReader:
    """Reads and lists files on a site.

    `steps` lead from `base` to the file. A negative offset counts from its end. None means that it is absent.
    """

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._sessions = asyncio.Semaphore(_SESSIONS)

    async def piece(self, base: str, steps: Sequence[str], offset: int) -> Piece | None:
        *folders, name = steps or ["."]
        replies = await self._run({"file": f"{_enter(base, folders)}; jf_piece {quote(name)} {offset}"})
        return _piece(replies["file"])

    async def logs(self, base: str, steps: Sequence[str], offsets: Mapping[str, int]) -> dict[str, Piece]:
        """Read on in the streams, by file name.

        NAME.file links to a redirected one, and stands in for NAME.
        """
        names = {
            "stdout": "[ ! -e stdout.file ]",
            "stdout.file": "true",
            "stderr": "[ ! -e stderr.file ]",
            "stderr.file": "[ ! stderr.file -ef stdout.file ]",
        }
        replies = await self._run(
            {
                name: f"{_enter(base, steps)}; {wanted} || jf_absent; jf_piece {name} {offsets[name]}"
                for name, wanted in names.items()
            }
        )
        return {name: piece for name, reply in replies.items() if (piece := _piece(reply))}

    async def resolve(self, base: str, folders: Sequence[str], steps: Sequence[str]) -> list[str] | None:
        """Follow the links in `steps`, and return steps without any. Both start where `folders` lead.

        Raises `Unreadable` if they leave that folder.
        """
        step = f"{_enter(base, folders)}; jf_resolve {quote('/'.join(steps))}"
        reply = (await self._run({"resolve": step}))["resolve"]
        try:
            return steps_inside(_decoded(reply.out).decode()) if _found(reply) else None
        except ValueError as error:
            raise Unreadable(f"The link leads to a name that cannot be used: {error}") from None

    async def listing(self, base: str, steps: Sequence[str]) -> list[FolderEntry] | None:
        """List a file, or a folder and all that is in it. Paths start from it, so its own is empty."""
        *folders, name = steps or ["."]
        reply = (await self._run({"list": f"{_enter(base, folders)}; jf_list {quote(name)}"}))["list"]
        if not _found(reply):
            return None
        listed = _decoded(reply.out)
        *records, last = listed.split(b"\0")
        if len(listed) >= MAX_READ:
            raise Unreadable("The folder holds too many files to list; copy its subfolders one by one")
        if last != b"end":
            raise Unreadable(f"The folder cannot be listed in full: {reply.errors.strip()[-300:]}")
        return [_entry(record, f"./{name}") for record in records]

    async def folders(self, base: str) -> list[FolderFacts]:
        """Describe the jobs' folders in `base`, oldest first."""
        step = f"{_enter(base, [])}; jf_folders {MOST_FOLDERS} {_TIMEOUT // 2}"
        reply = (await self._run({"folders": step}))["folders"]
        if not _found(reply):
            return []
        now, _, text = reply.out.partition("\n")
        if not now.isdecimal():
            raise Unreadable("The site's date did not print the time")
        sizes = {name: int(size) * 1024 for size, name in _SIZE.findall(text)}
        notes = {name: (job, result) for name, job, result in _NOTE.findall(text)}
        return [
            FolderFacts(name, max(0, int(now) - int(time)), sizes.get(name), *notes.get(name, (None, None)))
            for time, name in _TIME.findall(text)
        ]

    async def _run(self, steps: Mapping[str, str]) -> dict[str, Reply]:
        try:
            async with asyncio.timeout(_TIMEOUT), self._sessions:
                return await self._shell.run(steps, prelude=_FUNCTIONS)
        except TimeoutError:
            raise BackendError(
                NotReadyReason.UNREACHABLE, f"The site did not answer within {_TIMEOUT} s"
            ) from None


def _enter(base: str, folders: Sequence[str]) -> str:
    return f"jf_enter {shell_path(base)} {join(folders)}"


def _found(reply: Reply) -> bool:
    """True if the file exists. Raises `Unreadable` if the step failed for any other reason."""
    if reply.status not in (0, _ABSENT):
        raise Unreadable(reply.errors.strip()[-600:] or f"Reading ended with status {reply.status}")
    return reply.status == 0


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        raise Unreadable("The site's base64 printed something else") from None


def _piece(reply: Reply) -> Piece | None:
    if not _found(reply):
        return None
    head, _, data = reply.out.partition("\n")
    if not (numbers := re.fullmatch("([0-9]{1,19}) ([0-9]{1,19})", head)):
        raise Unreadable("The site's ls did not print a file's size")
    return Piece(int(numbers[1]), int(numbers[2]), _decoded(data))


def _entry(record: bytes, start: str) -> FolderEntry:
    path = record[1:].decode(errors="replace")
    # A name that is not UTF-8 could not be asked for again.
    kind = record[:1].decode(errors="replace") if path.encode() == record[1:] else "o"
    return FolderEntry(kind, path.removeprefix(start).removeprefix("/"))
