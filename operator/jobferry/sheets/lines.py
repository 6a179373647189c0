"""Splits a sheet into rows and cells, and picks the data out of an Illumina sheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jobferry.errors import Refusal

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons"}
# What Excel reads, and some programs write, to name the separator.
_ANNOUNCED = re.compile(r'"?sep=([\t,;])"?[\t,;]*\n')
_SECTION = re.compile(r'^"?\[(\w{1,60})\]"?[ \t,;]*$', re.MULTILINE)
_DATA_SECTIONS = ("data", "bclconvert_data")
_SAMPLE_SIZE = 65536


class Line(NamedTuple):
    """One row that is not empty."""

    number: int
    """As a spreadsheet shows it."""
    cells: list[str]
    is_marked: bool = False
    """It begins as a comment does, so it may be one."""

    @property
    def filled(self) -> int:
        """How many of its cells are not blank."""
        return sum(bool(cell.strip()) for cell in self.cells)


def cleaned(saved: str) -> tuple[str, str | None]:
    """Return the text with LF line ends, and the separator that a first line announces in its place."""
    text = re.sub(r"\r\n?", "\n", saved.removeprefix("\ufeff"))
    announced = _ANNOUNCED.match(text)
    return ("\n" + text[announced.end() :], announced[1]) if announced else (text, None)


def data_section(text: str) -> tuple[str, str | None]:
    """Return the samples' section of an Illumina sheet and its name, or any other sheet as it is.

    The lines above the section become empty, so that its rows keep their numbers.
    """
    sections = list(_SECTION.finditer(text))
    names = [one[1].lower() for one in sections]
    if not {"header", "reads", "settings", *_DATA_SECTIONS} & {*names}:
        return text, None
    data = [place for place, name in enumerate(names) if name in _DATA_SECTIONS]
    data = data or [place for place, name in enumerate(names) if name.endswith("_data")]
    if len(data) != 1:
        found = " and ".join(f"[{sections[place][1]}]" for place in data[:5]) or "none"
        raise Refusal(
            f"An Illumina sheet needs one section [Data] or [BCLConvert_Data], and this has {found}"
        )
    section, following = sections[data[0]], sections[data[0] + 1 :]
    end = following[0].start() if following else len(text)
    return "\n" * text.count("\n", 0, section.end()) + text[section.end() : end], section[1]


def separator_of(text: str, is_marked: Callable[[str], bool]) -> str:
    """Choose the separator that splits the header and gives the most rows as many cells as the header."""

    def fit(separator: str) -> tuple[int, bool]:
        rows = split(text.lstrip("\n")[:_SAMPLE_SIZE], separator, is_marked, strict=False)
        lines = [line for line in rows if not line.is_marked]
        wide = next((place for place, line in enumerate(lines) if line.filled > 1), None)
        if wide is None:
            return 0, any(len(line.cells) > 1 for line in lines)
        return Counter(len(line.cells) for line in lines[wide:])[len(lines[wide].cells)], True

    return max(SEPARATORS, key=fit)


def split(
    text: str, separator: str, is_marked: Callable[[str], bool], *, strict: bool = True, spaced: bool = False
) -> Iterator[Line]:
    """Yield the rows that are not empty. With `spaced`, the spaces after a separator are no part of a cell.

    A marked row takes one line whatever its quotes are, so that a comment cannot swallow the next row.
    """
    source = io.StringIO(text)

    def with_rest(first: str) -> Iterator[str]:
        yield first
        yield from iter(source.readline, "")

    for number, first in enumerate(iter(source.readline, ""), 1):
        marked = is_marked(first)
        lines = [first.rstrip("\n")] if marked else with_rest(first)
        try:
            reader = csv.reader(
                lines, delimiter=separator, strict=strict and not marked, skipinitialspace=spaced
            )
            line = Line(number, next(reader), marked)
        except csv.Error as error:
            if strict:
                raise Refusal(
                    f"Row {number} has a quote out of place, or too long a cell: {error}"
                ) from error
            return
        if line.filled:
            yield line
