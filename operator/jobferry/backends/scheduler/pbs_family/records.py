"""Reads the `name = value` records of `qstat -f` and pbsnodes."""

import re
from dataclasses import dataclass, field

JOB_ID = r"[0-9]{1,19}(?:\[[0-9]*\])?(?:\.[A-Za-z0-9_][A-Za-z0-9_.-]{0,100})?"

_ATTRIBUTE = re.compile(r" {4,5}([\w.-]+) = ?(.*)")


@dataclass
class Record:
    """The attributes of one job or node, under its heading."""

    heading: str
    values: dict[str, str] = field(default_factory=dict)
    whole: bool = False
    """An empty line has followed its last value."""


def read(text: str, *, heading: str, once: str) -> list[Record]:
    """Split a text into records.

    `heading` is a pattern for a record's first line, and `once` an attribute that comes early in each.

    Other lines are skipped, since wrappers add some and a value can hold line breaks.
    """
    records, starts = [Record("")], re.compile(heading)
    *lines, unfinished = text.replace("\r\n", "\n").replace("\n\t", "").split("\n")
    for line in lines:
        if starts.match(line):
            records.append(Record(line.strip()))
        elif attribute := _ATTRIBUTE.fullmatch(line):
            # A record whose heading is damaged must not lend its values to the one before.
            if attribute[1] == once and once in records[-1].values:
                records.append(Record(""))
            records[-1].values.setdefault(attribute[1], attribute[2].strip())
            records[-1].whole = False
        elif not line:
            records[-1].whole = True
    if unfinished.startswith(" "):
        records[-1].whole = False
    return [record for record in records if record.values]


def number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("-?[0-9]{1,9}", text) else None


def index_in(native_id: str) -> int | None:
    """Return the index in the id of an array's element, or None for any other id."""
    found = re.search(r"\[([0-9]{1,9})\]", native_id)
    return int(found[1]) if found else None


def element_id(array_id: str, index: int) -> str:
    return array_id.replace("[]", f"[{index}]")
