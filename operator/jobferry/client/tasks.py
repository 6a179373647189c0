"""An array's tasks, and the table of their results."""

from collections.abc import Mapping
from dataclasses import dataclass

from jobferry.api.status import Phase
from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session, is_over
from jobferry.kube.client import Object

UNREADABLE = "Unreadable"

Table = list[dict[str, str | int | None]]


@dataclass(frozen=True)
class Task:
    """One task of an array."""

    index: int
    key: str | None
    row: Mapping[str, str]
    state: str
    """Pending, Queued, Running, Succeeded, Failed or DependencyFailed. Unreadable stands for a task that has
    succeeded, and whose results the site no longer has."""
    results: Mapping[str, str]


async def listed(access: Access, query: Object) -> list[Task]:
    """Fetch the tasks that a query asks for, page by page."""
    found: list[Task] = []
    start = 0
    while start is not None:
        page = await access.get("tasks", query | {"start": start})
        found += (Task(**one) for one in page["tasks"])
        start = page["next"]
    return found


async def with_key(access: Access, key: str) -> Task:
    (task,) = await listed(access, {"key": key})
    return task


async def table(session: Session, name: str) -> Table:
    """Return a row for each task, with its index, its own values, its results and its state."""
    job = await session.job(name)
    names = [output.result for output in job.spec.outputs if output.result]
    if not (job.status.array or job.spec.array):
        if not names:
            raise JobferryError(f"BatchJob {name} has no output with a result name")
        phase = job.status.phase if is_over(job) or not job.status.finished else None
        results = (job.status.results or {}) if phase is Phase.SUCCEEDED else {}
        state = str(phase or Phase.PENDING)
        return [{**{one: results.get(one) for one in names}, _free("state", names): state}]
    if job.status.finished and not is_over(job):
        raise JobferryError(
            f"BatchJob {name} has just been edited, so its results may be out of date; wait for it"
        )
    async with Access(session, job=name) as access:
        tasks = await listed(access, {"results": 1} if names else {})
    # The API server does not keep the order of a row's columns, so the key is put first here.
    key = job.spec.array and job.spec.array.key
    columns = sorted(
        dict.fromkeys(column for task in tasks for column in task.row), key=lambda column: column != key
    )
    titles = {one: _free(one, columns) for one in [*names, *(one for task in tasks for one in task.results)]}
    index, state = (_free(own, [*columns, *titles.values()]) for own in ("index", "state"))
    return [
        {
            index: task.index,
            **{column: task.row.get(column) for column in columns},
            **{title: task.results.get(one) for one, title in titles.items()},
            state: task.state,
        }
        for task in tasks
    ]


def _free(name: str, taken: list[str]) -> str:
    """Return a column's title, with underscores added until no other column has it."""
    return _free(f"{name}_", taken) if name in taken else name
