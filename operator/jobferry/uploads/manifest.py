"""The manifest of an upload, whose SHA-256 is the upload's digest.

After its first line it has a line for each entry, in the order of their paths, with tabs between the fields:

    d MODE PATH
    f MODE SIZE SHA256 PATH
    l TARGET PATH
"""

import hashlib
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

MAX_SIZE = 4 * 2**30
MAX_ENTRIES = 50_000
MAX_BODY = 8 * 2**20
"""The most bytes of a manifest, and of any other request to the operator."""
PIECE = 4 * 2**20
"""A larger file goes in pieces of this size. Smaller ones go several at a time."""

_HEADING = "jobferry-upload 1"
_TEXT = r"[^\x00-\x1f\x7f]{1,1024}"
_LINES = {
    "d": re.compile(rf"d\t(?P<mode>7[0-7]{{2}})\t(?P<path>{_TEXT})"),
    "f": re.compile(
        rf"f\t(?P<mode>[4-7][0-7]{{2}})\t(?P<size>0|[1-9][0-9]{{0,12}})\t(?P<sha>[0-9a-f]{{64}})\t(?P<path>{_TEXT})"
    ),
    "l": re.compile(rf"l\t(?P<target>{_TEXT})\t(?P<path>{_TEXT})"),
}


@dataclass(frozen=True, slots=True)
class Entry:
    """A folder (d), a file (f) or a link (l) of an upload."""

    kind: str
    path: str
    mode: int = 0
    size: int = 0
    sha256: str = ""
    target: str = ""

    @property
    def line(self) -> str:
        fields = {
            "d": [f"{self.mode:o}"],
            "f": [f"{self.mode:o}", str(self.size), self.sha256],
            "l": [self.target],
        }
        return "\t".join([self.kind, *fields[self.kind], self.path])


def text_of(entries: Iterable[Entry]) -> bytes:
    lines = (entry.line for entry in sorted(entries, key=lambda entry: entry.path))
    return "\n".join([_HEADING, *lines, ""]).encode()


def digest_of(manifest: bytes) -> str:
    return f"sha256:{hashlib.sha256(manifest).hexdigest()}"


def leads_inside(path: str, target: str) -> bool:
    """True if a link at this path, with this target, stays in the upload."""
    reached = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    return not (target.startswith("/") or reached.partition("/")[0] == "..")


def parse(manifest: bytes) -> list[Entry]:
    """Read a manifest. Raises `ValueError` if it is past the limits, or anything in it leads outside."""
    heading, _, rest = manifest.decode().partition("\n")
    *lines, last = rest.split("\n", MAX_ENTRIES)
    if heading != _HEADING or last:
        raise ValueError(f"it is no manifest, or has more than {MAX_ENTRIES} entries")
    entries: list[Entry] = []
    folders = {""}
    for line in lines:
        entry = _entry(line)
        parent, name = posixpath.split(entry.path)
        is_inside = parent in folders and name not in ("", ".", "..") and "//" not in entry.path
        if not (is_inside and leads_inside(entry.path, entry.target)):
            raise ValueError(f"{entry.path!r} leads out of the upload")
        if entries and entry.path <= entries[-1].path:
            raise ValueError(f"{entry.path!r} is out of order")
        folders |= {entry.path} if entry.kind == "d" else set()
        entries.append(entry)
    if not any(entry.kind == "f" for entry in entries) or sum(entry.size for entry in entries) > MAX_SIZE:
        raise ValueError(f"it has no file, or more than {MAX_SIZE >> 30} GiB")
    return entries


def _entry(line: str) -> Entry:
    pattern = _LINES.get(line[:1])
    if not (found := pattern and pattern.fullmatch(line)):
        raise ValueError(f"the line {line[:200]!r} cannot be read")
    fields = found.groupdict()
    mode, size = int(fields.get("mode", "0"), 8), int(fields.get("size", "0"))
    return Entry(line[0], fields["path"], mode, size, fields.get("sha", ""), fields.get("target", ""))


def joined(contents: Iterable[bytes]) -> bytes:
    """Put the contents of several files into one request."""
    return b"".join(part for content in contents for part in (len(content).to_bytes(4), content))


def split(body: bytes) -> list[bytes]:
    """Undo `joined`. Raises `ValueError` if the request is cut off or has too many files."""
    contents: list[bytes] = []
    place = 0
    while place < len(body):
        end = place + 4 + int.from_bytes(body[place : place + 4])
        if end > len(body) or len(contents) == MAX_ENTRIES:
            raise ValueError("the request is cut off, or has too many files")
        contents.append(body[place + 4 : end])
        place = end
    return contents
