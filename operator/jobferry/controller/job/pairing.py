"""Pairs the tasks of an array with their counterparts in one that it follows task by task."""

from collections.abc import Sequence
from dataclasses import dataclass

from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.api.tasks import ArrayState
from jobferry.errors import Refusal
from jobferry.sheets import Rows


@dataclass(frozen=True)
class Pairing:
    """Holds another array as it is now, and which of its tasks each of this array's follows."""

    job: BatchJob
    state: ArrayState
    rows: Rows
    counterparts: Sequence[int | None]
    """By this array's index. None where the other has no such task."""

    def following(self, tasks: int) -> int:
        """Return the set of this array's tasks whose counterparts are in the other's set."""
        return self._where(set(indexes.members(tasks)))

    @property
    def ready(self) -> int:
        return self.following(self.state.succeeded)

    @property
    def hopeless(self) -> int:
        """The set of tasks whose counterpart has failed, will not run, or does not exist."""
        failed = self.state.remaining if self.job.status.finished else self.state.failed
        return self._where({None, *indexes.members(failed | self.state.dropped)})

    def why_hopeless(self, index: int) -> str:
        other, name = self.counterparts[index], self.job.metadata.name
        if other is None or self.state.dropped >> other & 1:
            return f"It has no counterpart in job {name}"
        return f"Its counterpart in job {name} has failed"

    def _where(self, wanted: set[int] | set[int | None]) -> int:
        return int("".join("01"[other in wanted] for other in reversed(self.counterparts)) or "0", 2)


def counterparts(
    count: int, rows: Rows, key: str | None, other: ArrayState, other_rows: Rows, name: str
) -> list[int | None]:
    """Find each task's counterpart: by the other array's key, by this one's, or else by index.

    The key of either counts if both have that column. Two keys of different names are compared too.
    """
    if other.key and rows and other.key in rows[0]:
        own, theirs = other.key, other.key
    elif key and other_rows and (other.key or key in other_rows[0]):
        own, theirs = key, other.key or key
    else:
        return [index if index < other.total else None for index in range(count)]
    places = {row.get(theirs): index for index, row in enumerate(other_rows)}
    if len(places) < len(other_rows):
        raise Refusal(
            f"Several rows of job {name} have the same {theirs}, so perTask cannot tell which is meant"
        )
    return [places.get(row[own]) if own in row else None for row in rows]
