"""Reads a CSV or TSV file into rows. Where it could be read in two ways, it says what settles that."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from jobferry.api import indexes
from jobferry.api.campaign import MAX_TASKS
from jobferry.errors import Refusal
from jobferry.sheets import header, lines
from jobferry.sheets.lines import Line
from jobferry.sheets.rows import MAX_SIZE, Rows, check_names, checked

# With such a header, QIIME's format makes a comment of each other row that begins with #.
_QIIME = re.compile(r"#(Sample|OTU) ?ID")
# No sample's name begins so.
_CLEAR_COMMENT = re.compile(r"#([\s#]|$|q2:)")
_UNIT = re.compile(r"[-=:]{1,200}|\[.{0,20}\]|\(.{0,20}\)")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?", re.IGNORECASE)
_SHOWN = 200
_TITLES = 20


@dataclass(frozen=True)
class Sheet:
    """The rows of a sheet."""

    rows: Rows
    note: str
    """Tells its user the variables' names, and what was left out."""


def read(
    saved: str,
    *,
    columns: Sequence[str] | None = None,
    comment: str | None = None,
    used: Collection[str] = (),
    was_read: bool = False,
) -> Sheet:
    """Read a sheet, or raise `Refusal` with the row that is wrong or unclear.

    `columns` and `comment` are the fields of `itemsFrom`, and `used` has the variables that the job uses.
    `was_read` says that a run has begun with this sheet, so that its first row is known for what it is.
    """

    def is_marked(line: str) -> bool:
        # A spreadsheet puts a comment in quotes if it has a separator.
        return comment != "" and line.startswith((comment or "#", f'"{comment or "#"} '))

    text, announced = lines.cleaned(saved)
    text, section = lines.data_section(text)
    separator = announced or ("\t" if columns and len(columns) == 1 else lines.separator_of(text, is_marked))

    def kept(*, spaced: bool) -> tuple[list[Line], list[Line]]:
        # This leaves room for comments in the largest sheet, and bounds the work on a larger one.
        every = list(islice(lines.split(text, separator, is_marked, spaced=spaced), 2 * MAX_TASKS))
        if len(every) == 2 * MAX_TASKS:
            raise _too_long()
        return every, _without_comments(every, comment, columns, used)

    every, data = kept(spaced=False)
    start = 0 if columns or not data else header.place_of(data)
    model = data[start].cells if data else []
    if any(model[1:]) and all(cell.startswith(" ") for cell in model[1:] if cell):
        every, data = kept(spaced=True)
        if any(cell.strip() and cell.endswith(" ") for cell in model):
            data = [line._replace(cells=[cell.rstrip(" ") for cell in line.cells]) for line in data]
    table = data[start:]
    is_settled = bool(was_read or section or (table and table[0].is_marked))
    names, body = _named(table, columns, used) if columns else _by_header(table, used, is_settled=is_settled)
    if "PATH" in names and not was_read:
        raise Refusal(
            "Its column PATH would replace the list of folders in which commands are found; rename it"
        )
    if comment != "" and not was_read:
        _refuse_units_and_totals(body)
        _refuse_hidden_rows(body, separator)
    if len(body) > MAX_TASKS:
        raise _too_long()
    if len(text) + sum(map(len, names)) * len(body) > MAX_SIZE:
        raise Refusal(
            f"With its column's name for each cell, it has more than {MAX_SIZE >> 20} MiB;"
            " shorten the names, or split it over several jobs"
        )
    left_out = {line.number for line in every} - {line.number for line in table}
    return Sheet([_row(names, line, separator) for line in body], _note(names, len(body), left_out, section))


def _too_long() -> Refusal:
    return Refusal(f"It has more than {MAX_TASKS} rows; split it over several jobs")


def _without_comments(
    every: list[Line], comment: str | None, columns: Sequence[str] | None, used: Collection[str]
) -> list[Line]:
    """Leave out the comments, and raise `Refusal` for a row that may or may not be one."""
    plain, leading = (
        [line for line in every if not line.is_marked],
        list(takewhile(lambda line: line.is_marked, every)),
    )
    above = takewhile(lambda line: line.is_marked or line.filled == 1, every)
    if qiime := next((line for line in above if _QIIME.fullmatch(line.cells[0].strip())), None):
        return [qiime, *(line for line in plain if line.number > qiime.number)]
    if comment is not None:
        return plain
    if leading and plain and not columns and not header.known_names(plain[0], plain[1:], used):
        # As in a VCF or a BED file.
        if header.known_names(leading[-1], plain, used) and len(leading[-1].cells) == len(plain[0].cells) > 1:
            plain = [leading[-1], *plain]
        elif len(leading[-1].cells) >= len(plain[0].cells):
            leading = leading[:-1]
    below = every if columns else every[len(leading) :]
    for line in below:
        if line.is_marked and not _CLEAR_COMMENT.match(line.cells[0]):
            raise Refusal(
                f"Row {line.number} begins with {line.cells[0][:60]!r}, and may be a comment or data."
                ' Set itemsFrom.comment to "#" to leave such rows out, or to "" to keep them'
            )
    return plain


def _by_header(table: list[Line], used: Collection[str], *, is_settled: bool) -> tuple[list[str], list[Line]]:
    """Return the names in the first line, and the lines below. `is_settled` says that it is the header."""
    if len(table) < 2:
        raise Refusal(
            "It needs a header line that names the columns, or itemsFrom.columns, and at least one row"
        )
    if not is_settled:
        header.check(table, used)
    names = header.names(table[0])
    # R and pandas give no title to the column of the rows' names.
    if not names[0] and any(line.cells[0].strip() for line in table):
        names[0] = "column_1"
    check_names([name for name in names if name], f"the header, row {table[0].number}")
    return names, _unrepeated(table[0], table[1:])


def _named(table: list[Line], columns: Sequence[str], used: Collection[str]) -> tuple[list[str], list[Line]]:
    """Return the given names, and the lines less a header that has the same."""
    check_names(columns, "itemsFrom.columns")
    wanted = [name.lower() for name in columns]
    headers = [one for one in table[:_TITLES] if [name.lower() for name in header.names(one)] == wanted]
    if headers and headers[0] is not table[0]:
        raise Refusal(f"Row {headers[0].number} is the header; remove the rows above it")
    if headers:
        table = _unrepeated(table[0], table[1:])
    elif table and header.known_names(table[0], table[1:], {*used, *columns}):
        raise Refusal(
            f"Row {table[0].number} looks like a header, but has other names than itemsFrom.columns:"
            f" {', '.join(header.names(table[0]))[:_SHOWN]}. Remove that row or that field"
        )
    if not table:
        raise Refusal("It has no rows")
    return list(columns), table


def _refuse_units_and_totals(body: list[Line]) -> None:
    """Raise `Refusal` if the first row may hold the columns' units, or the last their totals."""
    if len(body) < 2:
        return
    first, last = body[0], body[-1]
    unnamed = [line for line in body if not line.cells[0].strip()]
    cells = [cell.strip() for cell in first.cells if cell.strip()]
    if unnamed == [first] or all(map(_UNIT.fullmatch, cells)):
        doubt = f"Row {first.number} may hold units"
    elif unnamed == [last] or _TOTAL.fullmatch(next(filter(None, map(str.strip, last.cells)))):
        doubt = f"Row {last.number} may hold totals"
    elif last.filled == 1 and " " in last.cells[0].strip() and all(line.filled > 1 for line in body[:-1]):
        doubt = f"Row {last.number} may be a footer"
    else:
        return
    raise Refusal(f'{doubt}, and no sample. Begin it with "# ", or set itemsFrom.comment to "" to keep it')


def _refuse_hidden_rows(body: list[Line], separator: str) -> None:
    """Raise `Refusal` where ditto marks may have swallowed rows, or a second table may begin."""
    for place, line in enumerate(body):
        follows_gap = place and line.number > body[place - 1].number + 1
        if any(cell.startswith(("\n", separator)) and "\n" in cell for cell in line.cells):
            doubt = "has a lone quote, which joins it to the rows below. Write the value in its place"
        elif follows_gap and header.starts_a_table(line, body[max(0, place - _TITLES) : place]):
            doubt = "may be the header of a second table. Remove that table"
        else:
            continue
        raise Refusal(f'Row {line.number} {doubt}, or set itemsFrom.comment to "" to keep it as it is')


def _unrepeated(first: Line, body: list[Line]) -> list[Line]:
    """Return the body, or raise `Refusal` if it repeats the header, as joined sheets do."""

    def plain(cell: str) -> str:
        # Each of the joined files may have had a byte-order mark, which also keeps quotes from being read.
        return cell.strip('\ufeff" \t').casefold()

    titles = list(map(plain, first.cells))
    for line in body:
        if plain(line.cells[0]) == titles[0] and list(map(plain, line.cells)) == titles:
            raise Refusal(f"Row {line.number} repeats the header; remove it")
    return body


def _row(names: list[str], line: Line, separator: str) -> dict[str, str]:
    """Pair a line's cells with the columns' names, or raise `Refusal` if they do not fit."""
    cells = line.cells
    nameless = any(
        cell.strip() for place, cell in enumerate(cells) if place >= len(names) or not names[place]
    )
    # A single cell is more likely a footer, or a row with another separator, than a sample.
    if nameless or len(cells) == 1 < len(names):
        raise Refusal(
            f"Row {line.number} does not fit the header: split at {lines.SEPARATORS[separator]}, it has"
            f" {line.filled} filled cells of {len(cells)}, for {sum(map(bool, names))} named columns"
        )
    filled = [*cells, *[""] * (len(names) - len(cells))]
    return checked(
        {name: cell for name, cell in zip(names, filled, strict=False) if name}, f"row {line.number}"
    )


def _note(names: list[str], count: int, left_out: set[int], section: str | None) -> str:
    source = f"The sheet's section [{section}]" if section else "The sheet"
    variables = ", ".join(filter(None, names))[: 3 * _SHOWN]
    note = f"{source} has {count} {'row' if count == 1 else 'rows'}, with the variables {variables}"
    if left_out:
        note += f". Left out as titles or comments: rows {indexes.ranges(indexes.of(left_out), _SHOWN)}"
    return note
