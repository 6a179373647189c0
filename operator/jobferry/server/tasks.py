"""Lists an array's tasks with their rows, states and results."""

import re
from collections.abc import Collection, Mapping
from itertools import islice

from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.api.tasks import ArrayState
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.kube.client import Object
from jobferry.lifecycle.conditions import one_line
from jobferry.lifecycle.evidence import Staged
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, number
from jobferry.sheets import Rows

_PAGE = 1000
_FAILURE = re.compile(
    r"^(?P<index>\d{1,7})\t(?P<attempt>\d{1,6})\t(?P<reason>\w{1,40})\t(?P<code>\d{1,3})\t[^\t\n]*"
    r"\t(?P<message>[^\t\n]*)",
    re.MULTILINE | re.ASCII,
)


def chosen(job: BatchJob, state: ArrayState, rows: Rows, query: Query) -> tuple[list[int], int | None]:
    """Return the indexes that a query asks for, and where the next page begins if there is one."""
    if "key" in query:
        if not state.key:
            raise HttpError(422, f"BatchJob {job.metadata.name} has no array.key; choose a task by its index")
        found = [index for index, row in enumerate(rows) if row[state.key] == query["key"]]
        if not found or state.dropped >> found[0] & 1:
            raise HttpError(410, f"BatchJob {job.metadata.name} has no task with the key {query['key']!r}")
        return found, None
    wanted = state.failed if "failed" in query else indexes.below(state.total) & ~state.dropped
    start = min(max(0, number(query, "start")), state.total)
    page = list(islice(indexes.members(wanted & ~indexes.below(start)), _PAGE + 1))
    return page[:_PAGE], page[_PAGE] if len(page) > _PAGE else None


async def reports(
    files: SharedFolderFiles, job: BatchJob, state: ArrayState, page: list[int]
) -> dict[int, Staged]:
    """Read the results of those of these tasks that have succeeded."""
    succeeded, found = state.succeeded, {}
    for place in job.status.folders[-1:]:
        wanted = [index for index in page if succeeded >> index & 1]
        found = await files.reports(place.folder or "", job.status.run or 1, wanted) if wanted else {}
    return found


def described(
    state: ArrayState, rows: Rows, page: list[int], results: Mapping[int, Staged] | None
) -> list[Object]:
    """Describe the tasks. `results` is None unless they were asked for."""
    states = state.by_state()
    tasks = []
    for index in page:
        row, name = (
            rows[index] if rows else {},
            next(name for name, bits in states.items() if bits >> index & 1),
        )
        report = (results or {}).get(index)
        if name == "Succeeded" and results is not None and (report is None or report.error):
            name = "Unreadable"
        found = dict(report.results) if report and name == "Succeeded" else {}
        tasks.append(
            {"index": index, "key": row.get(state.key or ""), "row": row, "state": name, "results": found}
        )
    return tasks


def failures(record: str, wanted: Collection[int]) -> Object:
    """Return by index how each of these tasks last failed, from the lines of the array's record."""
    lines = (line for line in _FAILURE.finditer(record) if int(line["index"]) in wanted)
    return {
        line["index"]: {
            "attempt": int(line["attempt"]),
            "reason": line["reason"],
            "exitCode": int(line["code"]),
            "message": one_line(line["message"]),
        }
        for line in lines
    }
