"""Turns names and cells into the variables of tasks, and refuses those that no variable can hold."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from jobferry.api.campaign import MAX_COLUMNS
from jobferry.api.schema import MAX_TEXT
from jobferry.errors import Refusal

MAX_SIZE = 16 * 2**20
"""Of all rows as variables, where each cell brings its column's name."""
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,255}")

Rows = list[dict[str, str]]


def from_items(items: Sequence[Mapping[str, object]]) -> Rows:
    """Return the rows of spec.array.items, or raise `Refusal` if one cannot become variables."""
    rows = []
    for number, item in enumerate(items):
        where = f"spec.array.items[{number}]"
        check_names(list(item), where)
        for name, value in item.items():
            # YAML has already turned 007 into 7 and 1.10 into 1.1, so the text that was meant is unknown.
            if not isinstance(value, str):
                raise Refusal(f'In {where}, {name} is not text. Put its value in quotes, such as "007"')
        rows.append(checked({name: str(value) for name, value in item.items()}, where))
    return rows


def variable_for(title: str, place: int) -> str:
    """Return the variable's name for a column with this title. `place` counts the columns from 1."""
    if NAME.fullmatch(name := re.sub(r"[\s.-]+", "_", title.strip())):
        return name
    letters = "".join(
        char for char in unicodedata.normalize("NFKD", title) if not unicodedata.combining(char)
    )
    name = "_".join(re.findall("[A-Za-z0-9_]+", letters))[:255]
    return f"_{name}" if name[:1].isdecimal() else name or f"column_{place}"


def check_names(names: Sequence[str], where: str) -> None:
    """Raise `Refusal` unless the names are distinct and each can name a variable."""
    if len(names) > MAX_COLUMNS:
        raise Refusal(f"There are more than {MAX_COLUMNS} names in {where}")
    for name, count in Counter(names).items():
        if not NAME.fullmatch(name) or name.startswith("JOBFERRY_"):
            raise Refusal(
                f"{name[:60]!r} in {where} cannot name a variable. Use letters, digits and _,"
                " with neither a digit nor JOBFERRY_ first, such as SAMPLE"
            )
        if count > 1:
            raise Refusal(f"{name} is named twice in {where}")


def checked(row: dict[str, str], where: str) -> dict[str, str]:
    """Return the row, or raise `Refusal` if a value cannot go in a variable."""
    for name, value in row.items():
        if "\0" in value or len(name) + len(value.encode()) >= MAX_TEXT:
            raise Refusal(f"{name} in {where} has a NUL or more than 128 KiB, which no variable can hold")
    return row
