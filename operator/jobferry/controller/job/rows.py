"""The rows of an array. A copy that the job owns keeps them the same for a whole run."""

import json
import zlib
from collections import Counter
from dataclasses import dataclass, replace

from jobferry import sheets
from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.controller.job import keys
from jobferry.controller.job.references import Missing, References
from jobferry.controller.job.snapshots import copy_name, create_copy
from jobferry.controller.job.task_folders import TaskFolders
from jobferry.errors import BackendError, Refusal
from jobferry.jobscript.reading import Unreadable
from jobferry.kube.client import CONFIG_MAPS, Api
from jobferry.lifecycle.edits import digest

_KEY = "rows.json.zlib"
# Above what the largest sheet or spec gives.
_MOST_BYTES, _MOST_MARKS = 2 * sheets.MAX_SIZE, 2_000_000


@dataclass(frozen=True)
class RowSet:
    """Holds an array's number of tasks and, unless it has only a count, its rows and their digest."""

    count: int
    rows: sheets.Rows
    digest: str | None = None
    note: str = ""
    """Says how a sheet was read."""

    @classmethod
    def of(cls, rows: sheets.Rows) -> "RowSet":
        return cls(len(rows), rows, digest(rows))

    def packed(self) -> bytes:
        return zlib.compress(json.dumps(self.rows).encode())


class ArrayRows:
    """Loads the rows of one job's array, and keeps a copy of them in a ConfigMap."""

    def __init__(self, api: Api, folders: TaskFolders | None = None) -> None:
        self._api, self._folders = api, folders
        self._kept: RowSet | None = None

    async def of(self, job: BatchJob, references: References) -> RowSet:
        """Return the rows for the next tasks of the run that the job's status describes."""
        table, begun, snapshot = await self.of_run(job, references), job.status.array, job.status.snapshot
        if begun and begun.rows and not begun.key and snapshot and snapshot.reread:
            return _mended(table, await from_spec(job, references), begun.remaining)
        return table

    async def of_run(self, job: BatchJob, references: References) -> RowSet:
        """Return the rows that the run has had so far, from the copy or else from the spec.

        It raises `Missing` if the run has begun and its original rows can no longer be found.
        """
        begun = job.status.array
        if begun and not begun.rows:
            return RowSet(begun.total, [])
        if begun and self._kept and self._kept.digest == begun.rows:
            return self._kept
        copy = await references.data(CONFIG_MAPS, _name(job, begun.rows), optional=True) if begun else {}
        kept = _unpacked(copy.get(_KEY, b""), begun.rows) if begun else None
        table = kept or await self._from_site(job) or await from_spec(job, references)
        if begun and table.digest != begun.rows:
            raise Missing(
                f"ConfigMap {_name(job, begun.rows)} with this run's rows is gone, and their source"
                " has changed. Restore either, or change spec.runId"
            )
        self._kept = kept or self._kept
        return table

    async def _from_site(self, job: BatchJob) -> RowSet | None:
        """Return the site's copy of rows with a key. After edits, their source cannot give their order."""
        begun = job.status.array
        if not (self._folders and begun and begun.key and begun.rows):
            return None
        try:
            table = _unpacked(await self._folders.rows(job, begun.rows), begun.rows)
        except (BackendError, Unreadable):
            return None
        if table:
            await self.keep(job, table)
        return table

    async def keep(self, job: BatchJob, table: RowSet) -> None:
        """Copy the rows into a ConfigMap that the job owns.

        Call it before saving a status that refers to the rows.
        """
        if not table.digest or (self._kept and self._kept.digest == table.digest):
            return
        # Without the copy, the digest still keeps other rows out of this run.
        await create_copy(self._api, job, _name(job, table.digest), {_KEY: table.packed()})
        self._kept = table


def _name(job: BatchJob, rows: str | None) -> str:
    """Return the name of the ConfigMap that holds the rows with this digest."""
    return copy_name(job, f"rows-{rows}")


def _unpacked(packed: bytes, wanted: str | None) -> RowSet | None:
    """Unpack a copy of the rows. Return None if it is broken, too large, or not the one wanted.

    Anyone in the namespace can replace the copy, so its size is bounded before it is parsed.
    """
    try:
        text = zlib.decompressobj().decompress(packed, _MOST_BYTES)
        # Each mark stands for a value, which costs far more memory than its one byte.
        if sum(map(text.count, (b",", b"[", b"{"))) > _MOST_MARKS:
            return None
        table = RowSet.of(json.loads(text))
    except (zlib.error, ValueError, TypeError, RecursionError):
        return None
    return table if table.digest == wanted else None


def _mended(old: RowSet, new: RowSet, remaining: int) -> RowSet:
    """Return the rows with which the remaining tasks are tried again, now that their source has `new`.

    A task is known only by its index. So it raises `Missing` where rows may have moved, and it would be a
    guess which of them is a task's own.
    """
    before, after = [*map(digest, old.rows)], [*map(digest, new.rows)]
    # Rows can be equal, so they are counted.
    lost, gained = Counter(before) - Counter(after), Counter(after) - Counter(before)
    mended = {index for index in indexes.members(remaining) if before[index] in lost}
    if not mended:
        return old
    if len(after) >= len(before) and all(
        row == after[index] or (index in mended and after[index] in gained)
        for index, row in enumerate(before)
    ):
        return RowSet.of(new.rows[: old.count])
    raise Missing(
        f"The row of task {min(mended)} has changed, but rows have also been moved or removed, or those of"
        " tasks that have succeeded have changed. Mend only failed rows, in place, or change spec.runId"
    )


async def from_spec(job: BatchJob, references: References) -> RowSet:
    """Build the rows from the spec's count, items or sheet."""
    array = job.spec.array
    if not (array and array.items_from):
        return (
            _checked(sheets.from_items(array.items), job)
            if array and array.items
            else RowSet((array and array.count) or 0, [])
        )
    source, key = array.items_from, array.items_from.config_map_key_ref
    used = await _variables_used(job, references)
    try:
        sheet = sheets.read(
            await references.file(source),
            columns=source.columns,
            comment=source.comment,
            used={*used, *filter(None, [job.key_column])},
            was_read=bool(job.status.array and not job.key_column),
        )
        return replace(_checked(sheet.rows, job), note=sheet.note)
    except Refusal as refusal:
        # Mending a ConfigMap is no edit of the job, so a job that failed here would stay failed.
        raise Missing(f"The sheet {key.key} in ConfigMap {key.name} cannot be used. {refusal}") from refusal


def _checked(rows: sheets.Rows, job: BatchJob) -> RowSet:
    if column := job.key_column:
        keys.check(rows, column)
    return RowSet.of(rows)


async def _variables_used(job: BatchJob, references: References) -> set[str]:
    """Return the variables that the job's command, script and files name. A row with one is a header."""
    spec = job.spec
    texts = [
        spec.script or "",
        *spec.command,
        *spec.args,
        *(one.model_dump_json() for one in (*spec.inputs, *spec.outputs)),
    ]
    if spec.script_from:
        key = spec.script_from.config_map_key_ref
        data = await references.data(CONFIG_MAPS, key.name, optional=True)
        texts.append(data.get(key.key, b"").decode(errors="replace"))
    return sheets.variables_in(texts)
