"""Fetches many small files in few requests, as tar archives."""

import io
import tarfile
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from jobferry.client.access import Access
from jobferry.client.session import patiently
from jobferry.kube.client import Object

LARGEST_MEMBER = 4 * 2**20
"""A larger file is better fetched piece by piece."""
ARCHIVE_BYTES = 15 * 2**20
"""The operator cuts an archive off somewhat past this."""
MOST_MEMBERS = 5000


async def fetch(access: Access, where: Object, paths: Sequence[str]) -> AsyncIterator[tuple[str, bytes]]:
    """Yield these files with their contents. Those that are absent, odd or too large are left out."""
    left = dict.fromkeys(path for path in paths if "\n" not in path)
    while left:
        asked, before = [*left][:MOST_MEMBERS], len(left)
        archive = await patiently(partial(access.request, "archive", where, "\n".join(asked).encode()))
        for path, content in _members(archive):
            if left.pop(path, False) is None:
                yield path, content
        # Unless it was cut off, what it lacks would not come in another either.
        if len(archive) < ARCHIVE_BYTES:
            for path in asked:
                left.pop(path, None)
        elif len(left) == before:
            del left[asked[0]]


def _members(archive: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the whole files in archives that follow each other. The last may be cut off."""
    try:
        with tarfile.open(
            fileobj=io.BytesIO(archive), mode="r:", ignore_zeros=True, encoding="utf-8"
        ) as files:
            for member in files:
                end = member.offset_data + member.size
                if member.type == tarfile.REGTYPE and end <= len(archive):
                    yield member.name.removeprefix("./"), archive[member.offset_data : end]
    except tarfile.TarError:
        return
