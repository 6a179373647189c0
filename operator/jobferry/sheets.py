"""Reads the rows of an array: from a spec, or from a sample sheet as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from jobferry.api.campaign import MAX_TASKS
from jobferry.api.schema import MAX_TEXT
from jobferry.errors import Refusal

MAX_COLUMNS = 256
MAX_SIZE = 16 * 2**20
"""Of all rows as variables, where each cell brings its column's name."""
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons"}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,255}")
# What Excel reads, and some programs write, to name the separator.
_ANNOUNCED = re.compile(r'"?sep=([\t,;])"?[\t,;]*\n')

Rows = list[dict[str, str]]
_Line = tuple[int, list[str]]


def from_items(items: Sequence[Mapping[str, object]]) -> Rows:
    """Return the rows of spec.array.items, or raise `Refusal` if one cannot become variables."""
    rows = []
    for number, item in enumerate(items):
        where = f"spec.array.items[{number}]"
        _check_names(list(item), where)
        for name, value in item.items():
            # YAML has already turned 007 into 7 and 1.10 into 1.1, so the text that was meant is unknown.
            if not isinstance(value, str):
                raise Refusal(f'In {where}, {name} is not text. Put its value in quotes, such as "007"')
        rows.append(_checked({name: str(value) for name, value in item.items()}, where))
    return rows


def from_sheet(saved: str) -> Rows:
    """Return the rows of a CSV or TSV file, or raise `Refusal` with the row that is wrong."""
    text = re.sub(r"\r\n?", "\n", saved.removeprefix("\ufeff"))
    announced = _ANNOUNCED.match(text)
    text = "\n" + text[announced.end() :] if announced else text
    separator = announced[1] if announced else _separator(text)
    lines = list(_lines(text, separator))
    start = _header_place(lines)
    if not lines[start + 1 :]:
        raise Refusal("It needs a header line that names the columns, and at least one row below it")
    if len(lines) - start - 1 > MAX_TASKS:
        raise Refusal(f"It has more than {MAX_TASKS} rows; split it over several jobs")
    number, header = lines[start][0], [re.sub(r"[\s.-]+", "_", cell.strip()) for cell in lines[start][1]]
    _check_names([name for name in header if name], f"the header, row {number}")
    if len(text) + sum(map(len, header)) * (len(lines) - start - 1) > MAX_SIZE:
        raise Refusal(
            f"With its column's name for each cell, it has more than {MAX_SIZE >> 20} MiB;"
            " shorten the names, or split it over several jobs"
        )
    while not header[-1]:
        header.pop()
    return [_row(header, line, separator) for line in lines[start + 1 :]]


def _header_place(lines: list[_Line]) -> int:
    """Return the position of the header among the lines. Lines of one cell above it are titles."""
    wide = next((place for place, (_, cells) in enumerate(lines) if _filled(cells) > 1), None)
    if wide is None:
        _refuse_a_likely_title(lines)
        return 0
    # A spreadsheet fills a title's row up with separators. A bare word could name a single column.
    if (
        wide
        and _NAME.fullmatch(lines[0][1][0].strip())
        and len(lines[0][1]) == 1
        and (wide > 1 or lines[0][1][0].islower())
    ):
        raise Refusal(
            f"Row {lines[0][0]} could be a title or the name of the only column. Row {lines[wide][0]} has"
            " several cells: remove the title, or put that row in quotes"
        )
    _refuse_a_likely_title(lines[wide:])
    return wide


def _refuse_a_likely_title(lines: list[_Line]) -> None:
    """Raise `Refusal` if the first line could be either the header or a title above it.

    To take a title for the header adds a task, and the opposite mistake drops one.
    """

    def all_names(line: _Line) -> bool:
        return all(_NAME.fullmatch(cell.strip()) for cell in line[1] if cell.strip())

    if len(lines) < 3 or not (any(" " in cell.strip() for cell in lines[0][1]) and all_names(lines[1])):
        return
    if _filled(lines[0][1]) == 1 or not any(map(all_names, lines[2:])):
        raise Refusal(
            f"Row {lines[0][0]} could be the header, or a title above the header in row {lines[1][0]}."
            " Remove a title, or write the header's names without spaces, such as Sample_ID"
        )


def _separator(text: str) -> str:
    """Choose the separator that splits the header and gives the most rows as many cells as the header."""

    def fit(separator: str) -> tuple[int, bool]:
        split = [cells for _, cells in _lines(text[:65536], separator, strict=False)]
        wide = next((place for place, cells in enumerate(split) if _filled(cells) > 1), None)
        if wide is None:
            return 0, any(len(cells) > 1 for cells in split)
        return Counter(map(len, split[wide:]))[len(split[wide])], True

    return max(_SEPARATORS, key=fit) if any(map(any, map(fit, _SEPARATORS))) else "\t"


def _lines(text: str, separator: str, *, strict: bool = True) -> Iterator[_Line]:
    """Yield the rows that are not empty, numbered as a spreadsheet shows them."""
    number = 0
    try:
        for number, cells in enumerate(csv.reader(io.StringIO(text), delimiter=separator, strict=strict), 1):
            if _filled(cells):
                yield number, cells
    except csv.Error as error:
        if strict:
            raise Refusal(
                f"Row {number + 1} has a quote out of place, or too long a cell: {error}"
            ) from error


def _filled(cells: list[str]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def _row(header: list[str], line: _Line, separator: str) -> dict[str, str]:
    """Pair a line's cells with the header's names, or raise `Refusal` if they do not fit."""
    number, cells = line
    named = len(header)
    nameless = [cell for place, cell in enumerate(cells) if place >= named or not header[place]]
    if len(cells) < named or _filled(nameless):
        raise Refusal(
            f"Row {number} does not fit the header: split at {_SEPARATORS[separator]}, it has"
            f" {_filled(cells)} filled cells of {len(cells)}, for {sum(map(bool, header))} named columns"
        )
    return _checked({name: cell for name, cell in zip(header, cells, strict=False) if name}, f"row {number}")


def _check_names(names: list[str], where: str) -> None:
    """Raise `Refusal` unless the names are distinct and each can name a variable."""
    if len(names) > MAX_COLUMNS:
        raise Refusal(f"There are more than {MAX_COLUMNS} names in {where}")
    for name, count in Counter(names).items():
        if not _NAME.fullmatch(name) or name.startswith("JOBFERRY_"):
            raise Refusal(
                f"{name[:60]!r} in {where} cannot name a variable. Use letters, digits and _,"
                " with neither a digit nor JOBFERRY_ first, such as SAMPLE"
            )
        if count > 1:
            raise Refusal(f"{name} is named twice in {where}")


def _checked(row: dict[str, str], where: str) -> dict[str, str]:
    """Return the row, or raise `Refusal` if a value cannot go in a variable."""
    for name, value in row.items():
        if "\0" in value or len(name) + len(value.encode()) >= MAX_TEXT:
            raise Refusal(f"{name} in {where} has a NUL or more than 128 KiB, which no variable can hold")
    return row
