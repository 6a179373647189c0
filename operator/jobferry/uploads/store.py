"""Puts uploads into a namespace's store on a site, and lists and removes them."""

import asyncio
import hashlib
import io
import re
import secrets
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from shlex import join

from jobferry.jobscript.reading import FileReader, Unreadable
from jobferry.transport.shell_source import load
from jobferry.uploads import manifest
from jobferry.uploads.manifest import Entry

_FUNCTIONS = load(__package__, "store.sh")
_SHA256 = "[0-9a-f]{64}"
_LACKING = re.compile(f"^{_SHA256}$", re.MULTILINE)
_PART = re.compile(rf"^incoming/part\.({_SHA256}) ([0-9]{{1,13}})$", re.MULTILINE)
_TIME = re.compile(f"^trees/({_SHA256})/about time ([0-9]{{1,12}})$", re.MULTILINE)
_ABOUT = re.compile(rf"^trees/({_SHA256})/about:([0-9]{{1,13}}) ([\w.-]*)$", re.MULTILINE | re.ASCII)


@dataclass(frozen=True)
class Upload:
    """What a site knows of one upload."""

    digest: str
    age: int
    """The seconds since it was last sent."""
    size: int
    """Of all its files, in bytes. Other uploads may share most of them."""
    label: str
    """The name of the folder that it came from."""


class UploadStore:
    """Works on one namespace's store. A failure raises `BackendError` or `Unreadable`."""

    def __init__(self, reader: FileReader, folder: str) -> None:
        self._reader, self._folder = reader, folder
        self._trees = asyncio.Lock()
        """A removal must not take a content between a commit's check and its end."""

    async def commit(self, text: bytes, label: str) -> dict[str, int]:
        """Keep the upload with this manifest, or else return the contents that the site still lacks.

        Those are by SHA-256, each with the offset to go on from. Raises `ValueError` for a bad manifest.
        """
        archive = await asyncio.to_thread(_tree, text, label)
        async with self._trees:
            answer = await self._call(["jf_commit", _hex(manifest.digest_of(text))], archive)
        parts = {sha256: int(size) for sha256, size in _PART.findall(answer)}
        # The last piece is sent again even if it has arrived, since that ends the file.
        lacking = {
            sha256: max(0, parts.get(sha256, 0) - 1) // manifest.PIECE * manifest.PIECE
            for sha256 in _LACKING.findall(answer)
        }
        if not lacking and answer != "kept\n":
            raise Unreadable(f"The site did not keep the upload: {answer[:200]}")
        return lacking

    async def add(self, contents: Sequence[bytes]) -> None:
        """Store the contents of small files. They are named here, so no sender can misname one."""
        archive = await asyncio.to_thread(
            lambda: _tar({hashlib.sha256(one).hexdigest(): one for one in contents})
        )
        await self._call(["jf_add"], archive)

    async def add_piece(self, sha256: str, offset: int, data: bytes, *, last: bool) -> None:
        """Store a piece of a large file. After the last, the site drops a file whose digest differs."""
        if (
            not re.fullmatch(_SHA256, sha256)
            or offset % manifest.PIECE
            or not 0 <= offset < manifest.MAX_SIZE
        ):
            raise ValueError("the piece has no valid digest or offset")
        await self._call(["jf_add_piece", sha256, str(offset >> 20), "last" if last else ""], data)

    async def all(self) -> list[Upload]:
        """List the uploads, oldest first."""
        now, _, text = (await self._call(["jf_trees"])).partition("\n")
        if not now.isdecimal():
            raise Unreadable("The site's date did not print the time")
        times = {name: int(time) for name, time in _TIME.findall(text)}
        found = [
            Upload(f"sha256:{name}", max(0, int(now) - times[name]), int(size), label)
            for name, size, label in _ABOUT.findall(text)
            if name in times
        ]
        return sorted(found, key=lambda upload: -upload.age)

    async def remove(self, digests: Iterable[str]) -> None:
        async with self._trees:
            await self._call(["jf_remove", *map(_hex, digests)])

    async def _call(self, words: Sequence[str], data: bytes = b"") -> str:
        opening = join(["jf_open", self._folder, secrets.token_hex(8)])
        reply, output = await self._reader.pipe("\n".join([_FUNCTIONS, opening, join(words)]), data)
        if reply.status:
            raise Unreadable(f"The site cannot keep uploads in {self._folder}: {reply.words}")
        return output.decode(errors="replace")


def _hex(digest: str) -> str:
    return digest.removeprefix("sha256:")


def _tree(text: bytes, label: str) -> bytes:
    """Build the archive of a tree's files from its manifest."""
    entries = manifest.parse(text)
    files, links = ([one for one in entries if one.kind == kind] for kind in "fl")
    stand_ins = (
        Entry("d", f"tree/{one.path}")
        if one.kind == "d"
        else Entry(
            "l", f"tree/{one.path}", target="../" * (one.path.count("/") + 1) + f"objects/{one.sha256}"
        )
        for one in entries
        if one.kind != "l"
    )
    shown = re.sub(r"[^\w.-]", "_", label[:60], flags=re.ASCII)
    return _tar(
        {
            "manifest": text,
            "contents": "".join(sorted({f"{one.sha256}\n" for one in files})).encode(),
            "about": f"{sum(one.size for one in files)} {shown}\n".encode(),
            "tree.tgz": _skeleton([Entry("d", "tree"), *stand_ins]),
            **({"links.tgz": _skeleton(links)} if links else {}),
        }
    )


def _tar(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o600
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _skeleton(entries: Iterable[Entry]) -> bytes:
    """Build a compressed archive that has only folders and links."""
    buffer = io.BytesIO()
    with tarfile.open(
        fileobj=buffer, mode="w:gz", format=tarfile.GNU_FORMAT, encoding="utf-8", compresslevel=1
    ) as archive:
        for entry in entries:
            member = tarfile.TarInfo(entry.path)
            member.type = tarfile.DIRTYPE if entry.kind == "d" else tarfile.SYMTYPE
            member.mode, member.linkname = 0o700, entry.target
            archive.addfile(member)
    return buffer.getvalue()
