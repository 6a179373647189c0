"""Checks the keys of an array's rows, and compares two versions of those rows."""

from dataclasses import dataclass

from jobferry.api import indexes
from jobferry.api.campaign import MAX_TASKS
from jobferry.api.keys import MAX_KEY, folder_name
from jobferry.errors import Refusal
from jobferry.sheets import Rows

_NAMES_SHOWN = 300


@dataclass(frozen=True)
class Merged:
    """The rows of a run after an edit. Each key has kept its index."""

    rows: Rows
    added: int
    changed: int
    removed: int
    """These three are sets of indexes."""

    def __str__(self) -> str:
        added, changed, removed = (one.bit_count() for one in (self.added, self.changed, self.removed))
        return f"Of the rows, {added} are new, {changed} have changed and {removed} are gone"


def check(rows: Rows, column: str) -> None:
    """Raise `Refusal` unless each row has a key of its own, which can name a folder."""
    seen: dict[str, int] = {}
    for number, row in enumerate(rows, 1):
        if column not in row:
            raise Refusal(
                f"spec.array.key is {column}, but data row {number} has only {', '.join(row)[:_NAMES_SHOWN]}"
            )
        if not (key := row[column]).strip():
            raise Refusal(f"Data row {number} has an empty {column}, which is spec.array.key")
        if not key.isprintable() or len(folder_name(key).encode()) > MAX_KEY:
            raise Refusal(
                f"The key {key[:60]!r} in data row {number} is not printable, or has over {MAX_KEY} bytes"
            )
        if key in seen:
            raise Refusal(
                f"Data rows {seen[key]} and {number} have the same {column}, {key!r}, but spec.array.key must"
                " name a column that differs in every row"
            )
        seen[key] = number


def merged(old: Rows, dropped: int, new: Rows, column: str) -> Merged:
    """Put edited rows in the places of their keys. `dropped` has the old ones that were removed before.

    A row that is removed keeps its place, so that no index ever stands for two keys.
    """
    fresh, gone = {row[column]: row for row in new}, set(indexes.members(dropped))
    rows, added, changed, removed = [], [], [], []
    for index, before in enumerate(old):
        row = fresh.pop(before[column], None)
        rows.append(row or before)
        if index in gone:
            added += [index] if row else []
        elif row is None:
            removed.append(index)
        elif row != before:
            changed.append(index)
    rows += fresh.values()
    if len(rows) > MAX_TASKS:
        raise Refusal(f"With those that were removed, the run has over {MAX_TASKS} keys; change spec.runId")
    appended = indexes.below(len(rows)) & ~indexes.below(len(old))
    return Merged(rows, indexes.of(added) | appended, indexes.of(changed), indexes.of(removed))
