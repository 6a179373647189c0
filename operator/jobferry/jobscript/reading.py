"""Reads pieces of a job's files for its user. Below the folder that it starts in, it follows no link."""

import asyncio
import base64
import re
import stat
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from shlex import join, quote
from typing import Literal, TypeVar

from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript import globs
from jobferry.jobscript.job_files import shell_path
from jobferry.jobscript.layout import FOLDER_NAME
from jobferry.transport.shell import Reply, Shell
from jobferry.transport.shell_source import fill, load

T = TypeVar("T")

MAX_READ = 4 * 2**20
MAX_BATCH = 16 * 2**20
"""The most bytes of one listing or one archive."""
_RECORD = re.compile(rb"([0-9a-f]{1,8}) ([0-9]{1,19}) (-?[0-9]{1,19}) (\..*)", re.DOTALL)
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
        fill(load(__package__, "login/reading.sh"), absent=_ABSENT, max_read=MAX_READ, max_batch=MAX_BATCH),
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
    size: int
    time: int


@dataclass(frozen=True)
class Listing:
    """What a path or a glob leads to."""

    path: str
    """Where the entries' paths start. It has no link in it."""
    entries: list[FolderEntry]
    matched: bool = False
    """The entries are a glob's matches, and not one file or folder."""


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

    async def sizes(self, paths: Sequence[str]) -> dict[str, int]:
        """Measure many of jobferry's own files with one program. Those that are absent are left out."""
        names = b"".join(f"{path}\0".encode() for path in paths)
        reply, output = await self.pipe("xargs -0 wc -c 2>/dev/null; echo end", names)
        if not output.endswith(b"end\n"):
            raise Unreadable(reply.words)
        found = re.findall(r"^ *([0-9]{1,19}) (/.*)$", output.decode(errors="replace"), re.MULTILINE)
        return {path: int(size) for size, path in found}

    async def ranges(self, wanted: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Read, for each path, offset and length, that part of one of jobferry's own files."""
        steps = {
            str(number): f"tail -c +{offset + 1} {quote(path)} | head -c {length} | base64"
            for number, (path, offset, length) in enumerate(wanted)
        }
        return [_decoded(reply.out) for reply in (await self._run(steps)).values()]

    async def listing(self, base: str, folders: Sequence[str], steps: Sequence[str]) -> Listing | None:
        """List a file, a folder with all that is in it, or a glob's matches.

        `steps` start where `folders` lead. Links in them are followed as long as they stay in that folder,
        but a glob follows none.
        """
        glob = globs.Glob.of(steps)
        call = join(["jf_list", "/".join(steps), glob.shell if glob else ""])
        reply, output = await self.pipe(f"{_enter(base, folders)}; {call}")
        if not _found(reply):
            return None
        head, *records, last = output.split(b"//\n")
        if len(output) >= MAX_BATCH:
            raise Unreadable("The folder holds too many files to list; copy its subfolders one by one")
        if last != b"end" or not all(fields := [_RECORD.fullmatch(record) for record in records]):
            raise Unreadable(f"The folder cannot be listed in full: {reply.errors.strip()[-300:]}")
        if not (glob and head == b"matches"):
            start = head.decode(errors="replace")
            return Listing(start[2:], [_entry(one, start) for one in fields if one])
        matches = (one for one in fields if one and glob.covers(one[4].decode(errors="replace")[2:]))
        entries = [_entry(one, f"./{glob.fixed}") for one in matches]
        return Listing(glob.fixed, entries, matched=True) if entries else None

    async def archive(self, base: str, folders: Sequence[str], paths: Sequence[str]) -> bytes:
        """Return tar archives of those of these files that are plain. They are cut off at `MAX_BATCH`."""
        # GNU tar would read a backslash as the start of an escape.
        lines = "".join(f"{path}\n" for path in paths if not re.search(r"[\n\\]", path))
        reply, output = await self.pipe(f"{_enter(base, folders)}; jf_archive", lines.encode())
        return output if _found(reply) else b""

    async def ends(
        self, base: str, paths: Sequence[str], end: Literal["head", "tail"], size: int
    ) -> dict[str, str]:
        """Read one end of each of jobferry's own files, by path. Those that are absent are left out."""
        lines = "".join(f"{path}\n" for path in paths).encode()
        reply, output = await self.pipe(f"{_enter(base, [])}; jf_ends {end} {size}", lines)
        _, *parts = re.split(
            r"(?:^|\n)==> (.+) <==\n", output.decode(errors="replace") if _found(reply) else ""
        )
        return dict(reversed(list(zip(parts[::2], parts[1::2], strict=True))))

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

    async def pipe(self, script: str, data: bytes = b"") -> tuple[Reply, bytes]:
        """Run a script that takes and gives bytes, in one of the few sessions that users' requests share."""
        return await self._in_turn(lambda: self._shell.pipe(f"{_FUNCTIONS}\n{script}", data))

    async def _run(self, steps: Mapping[str, str]) -> dict[str, Reply]:
        return await self._in_turn(lambda: self._shell.run(steps, prelude=_FUNCTIONS))

    async def _in_turn(self, session: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(_TIMEOUT), self._sessions:
                return await session()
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


def _entry(record: re.Match[bytes], start: str) -> FolderEntry:
    mode, path = int(record[1], 16), record[4].decode(errors="replace")
    kinds = {stat.S_IFDIR: "d", stat.S_IFLNK: "l", stat.S_IFREG: "x" if mode & stat.S_IXUSR else "f"}
    # A name that is not UTF-8 could not be asked for again.
    kind = kinds.get(stat.S_IFMT(mode & 0xFFFF), "o") if path.encode() == record[4] else "o"
    return FolderEntry(kind, path.removeprefix(start).removeprefix("/"), int(record[2]), int(record[3]))
