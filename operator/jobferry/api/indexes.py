"""Sets of an array's indexes. In memory a set is an integer with a bit for each, and in status it is text."""

import base64
import contextlib
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

_MOST_BITS = 2**20
_PACKED = "z:"
# Up to this length, a text that people can read is worth its bytes.
_SHORT = 40


def below(count: int) -> int:
    """Return the set of the indexes from 0 to `count` - 1."""
    return (1 << count) - 1


def of(numbers: Iterable[int]) -> int:
    """Return the set that has these indexes."""
    listed = [*numbers]
    bits = bytearray(max(listed, default=0) // 8 + 1)
    for number in listed:
        bits[number >> 3] |= 1 << (number & 7)
    return int.from_bytes(bits, "little")


def first(bits: int) -> int:
    """Return the lowest member, or 0 for an empty set."""
    return (bits ^ bits - 1).bit_length() - 1


def _runs(bits: int) -> Iterator[range]:
    """Yield each range of consecutive members, lowest first."""
    low = first(bits)
    runs = re.finditer("1+", f"{bits >> low:b}"[::-1])
    return (range(low + run.start(), low + run.end()) for run in runs)


def at(bits: int, positions: int) -> int:
    """Return the members at these positions, which count a set's members from 0."""
    low, chosen = first(bits), 0
    for run in _runs(bits if positions else 0):
        chosen |= (positions & below(len(run))) << run.start - low
        positions >>= len(run)
    return chosen << low


def members(bits: int) -> Iterator[int]:
    """Yield a set's indexes, lowest first."""
    return (number for run in _runs(bits) for number in run)


def lowest(bits: int, count: int) -> int:
    """Return the subset of the `count` lowest members."""
    return bits & below(max(islice(members(bits), count), default=-1) + 1)


def _pieces(bits: int) -> Iterator[tuple[str, int]]:
    """Yield each run as text, such as 12-15, with its length."""
    return ((f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]), len(run)) for run in _runs(bits))


def ranges(bits: int, limit: int) -> str:
    """Write a set as text, such as 7,12-15. Past `limit` characters it is cut short, and says so."""
    pieces, shown = [], 0
    for piece, count in _pieces(bits):
        limit -= len(piece) + 1
        if limit < -1:
            pieces.append(f"... and {bits.bit_count() - shown} more")
            break
        pieces.append(piece)
        shown += count
    return ",".join(pieces)


def pack(bits: int) -> str:
    """Write a set for a status: as ranges if those are short, and otherwise compressed."""
    if "..." not in (text := ranges(bits, _SHORT)):
        return text
    return (
        _PACKED
        + base64.b64encode(zlib.compress(bits.to_bytes(-(-bits.bit_length() // 8), "little"))).decode()
    )


def unpack(text: str | int) -> int:
    """Read what `pack` wrote. Damaged text raises `ValueError`, as pydantic expects of a validator."""
    if isinstance(text, int):
        return text
    if text.startswith(_PACKED):
        return int.from_bytes(_inflated(base64.b64decode(text.removeprefix(_PACKED))), "little")
    bits = 0
    for first, last in re.findall(r"([0-9]+)(?:-([0-9]+))?", text):
        if max(int(first), int(last or first)) >= _MOST_BITS:
            raise ValueError("an index is too large")
        bits |= below(int(last or first) + 1) & ~below(int(first))
    return bits


def _inflated(packed: bytes) -> bytes:
    """Decompress a set, or raise `ValueError` if it is damaged or too large."""
    stream = zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        plain = stream.decompress(packed, _MOST_BITS // 8)
        if stream.eof:
            return plain
    raise ValueError("a set of indexes is damaged or too large")


Indexes = Annotated[int, BeforeValidator(unpack), PlainSerializer(pack), WithJsonSchema({"type": "string"})]
SparseIndexes = Annotated[Indexes, Field(exclude_if=lambda bits: not bits)]
"""A set that is left out of a status while it is empty."""
