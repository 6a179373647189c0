"""Finds a sheet's header. A row has to show that it is one, since a wrong guess would lose a sample."""

import re
from collections.abc import Collection, Iterable, Sequence

from jobferry.errors import Refusal
from jobferry.sheets.lines import Line
from jobferry.sheets.rows import NAME, variable_for

_USUAL_NAME = re.compile(
    r"(sample|bio_?sample|run|patient|subject|library|file|feature|otu)s?_?(ids?|names?|paths?|accessions?)?"
    r"|ids?|names?|paths?|urls?|accessions?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}([.,][0-9]{1,30})?([eE][-+]?[0-9]{1,3})?")
_NO_VALUE = {"", "na", "n/a", "nan", "none", "null", "-", ".", "x", "y"}
_JOINED_WORDS = re.compile("[a-z][A-Z][a-z]")
_ROWS_COMPARED = 200
_VARIABLE = re.compile(r"\$[{(]?([A-Za-z_]\w*)|(?:environ|getenv)\W{1,6}(?:get\W{1,3})?([A-Za-z_]\w*)")


def variables_in(texts: Iterable[str]) -> set[str]:
    """Return the variables that these commands or scripts name. A row that has one is the header."""
    return {shell or program for text in texts for shell, program in _VARIABLE.findall(text)}


def place_of(lines: Sequence[Line]) -> int:
    """Return the position of the header among the lines. Lines of one cell above it are titles."""
    wide = next((place for place, line in enumerate(lines) if line.filled > 1), 0)
    # A spreadsheet fills a title's row up with separators. A bare word could name a single column.
    if (
        wide
        and NAME.fullmatch(word := lines[0].cells[0].strip())
        and len(lines[0].cells) == 1
        and (wide > 1 or word.islower())
    ):
        raise Refusal(
            f"Row {lines[0].number} could be a title or the name of the only column."
            f" Row {lines[wide].number} has several cells: remove the title, or put that row in quotes"
        )
    return wide


def check(lines: Sequence[Line], used: Collection[str]) -> None:
    """Raise `Refusal` unless the first line is clearly the header. `used` has the job's variables."""
    first, rest = lines[0], lines[1:]
    known, known_below = known_names(first, rest, used), known_names(rest[0], rest[1:], used)
    if names(first) != names(rest[0]) and (known_below >= max(known, 1) or _may_be_a_title(lines, used)):
        raise Refusal(
            f"Row {first.number} could be the header, or a title above the header in row {rest[0].number}."
            " Remove a title, or give the header's names as itemsFrom.columns"
        )
    if not (known or _is_above_numbers(first, rest)):
        raise Refusal(
            f"It seems to have no header: row {first.number}, which begins with {first.cells[0][:60]!r},"
            " could be data. Name the columns in itemsFrom.columns, also if that row is the header"
        )


def names(line: Line) -> list[str]:
    """Return the variables that a line would name as the header, with an empty name for a blank cell."""
    found = [variable_for(cell, place) if cell.strip() else "" for place, cell in enumerate(line.cells, 1)]
    while not found[-1]:
        found.pop()
    return found


def known_names(line: Line, below: Sequence[Line], used: Collection[str]) -> int:
    """Count the cells that are a usual name for a column or a variable of the job, and do not recur."""
    # In `s1,patient` above `s2,control`, the usual name is a value.
    first = line.cells[0].strip()
    if (
        first not in used
        and re.search("[0-9]", first)
        and _shape(first) in map(_shape, _column(below, 0, line))
    ):
        return 0
    return sum(
        line.cells[place].strip() not in _column(below, place, line)
        for place, name in enumerate(names(line))
        if name in used or _USUAL_NAME.fullmatch(name)
    )


def _column(lines: Sequence[Line], place: int, header: Line) -> list[str]:
    """Return a column's first cells, without those of a repeated header."""
    return [
        line.cells[place].strip()
        for line in lines[:_ROWS_COMPARED]
        if place < len(line.cells) and line.cells != header.cells
    ]


def _is_above_numbers(line: Line, below: Sequence[Line]) -> bool:
    """True if words stand above columns of numbers, and no cell looks like one that is below it."""
    columns = [(cell.strip(), _column(below, place, line)) for place, cell in enumerate(line.cells)]
    if any(cell and _shape(cell) in map(_shape, column) for cell, column in columns):
        return False
    words = [cell for cell, column in columns if cell.lower() not in _NO_VALUE and _are_numbers(column)]
    # One plain word could be a sample's missing value, such as ND.
    return len(words) >= min(2, len(columns)) or any(map(_JOINED_WORDS.search, words))


def starts_a_table(line: Line, above: Sequence[Line]) -> bool:
    """True if a line has only words, and one of them stands below a column of numbers."""
    cells = [cell.strip() for cell in line.cells]
    return all(re.fullmatch("[A-Za-z_ ]*", cell) for cell in cells) and any(
        cell.lower() not in _NO_VALUE and _are_numbers(_column(above, place, line))
        for place, cell in enumerate(cells)
    )


def _are_numbers(column: Sequence[str]) -> bool:
    return bool(column) and all(map(_NUMBER.fullmatch, column))


def _shape(cell: str) -> str:
    """Reduce a cell to what it shares with its like: a file's extension, or its text less its digits."""
    if _NUMBER.fullmatch(cell):
        return "0"
    extension = re.search(r"\.[a-z]\w{0,5}$", cell[-8:])
    return extension[0] if extension else re.sub("[0-9]+", "0", cell)


def _may_be_a_title(lines: Sequence[Line], used: Collection[str]) -> bool:
    """True if the first line has a space, and only the second could be a list of names."""

    def all_names(line: Line) -> bool:
        return all(NAME.fullmatch(cell.strip()) for cell in line.cells if cell.strip())

    first = lines[0]
    if len(lines) < 3 or {*names(first)} & {*used} or not any(" " in cell.strip() for cell in first.cells):
        return False
    return all_names(lines[1]) and not any(map(all_names, lines[2:_ROWS_COMPARED]))
