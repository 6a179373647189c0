"""Lists some of an array's tasks for the page. Of a task's row, only the key is shown."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from jobferry import remedies
from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.board.problems import PROBLEMS, in_plain_words
from jobferry.client.access import Access
from jobferry.client.session import Session
from jobferry.kube.client import Object

PAGE = 50
_ORDER = ("Failed", "DependencyFailed", "Running", "Queued", "Pending", "Succeeded")
_JOBS_KEPT = 4


@dataclass
class _Source:
    """The way to the operator for one job, and the keys that have been read by it."""

    access: Access
    rows: str | None = None
    keys: Sequence[str] = ()


class TaskLists:
    """Takes tasks' states from the status, and their keys and failures from the operator."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sources: dict[str, _Source] = {}
        """By UID, for the jobs that were opened last."""

    async def page(self, job: BatchJob, match: str, state: str, start: int) -> Object:
        """Return a page of the tasks that fit the filter, with those that have failed for good first."""
        array = job.status.array
        if not array:
            return {"count": 0, "tasks": []}
        source, states, problem = await self._source(job), array.by_state(), None
        try:
            if array.key and source.rows != array.rows:
                source.keys, source.rows = (await source.access.get("keys", {}))["keys"], array.rows
        except PROBLEMS as error:
            problem = f"The keys cannot be read. {in_plain_words(error)}"
        keys = source.keys if array.key and source.rows == array.rows else ()
        wanted = _matching(match, keys, array.total)
        chosen = {name: states[name] & wanted for name in _ORDER if state in ("", name)}
        tasks = ((index, name) for name, bits in chosen.items() for index in indexes.members(bits))
        shown = list(islice(tasks, start, start + PAGE))
        failed, recorded = [index for index, name in shown if name == "Failed"], {}
        try:
            if failed and not problem:
                recorded = await source.access.get("failures", {"indexes": ",".join(map(str, failed))})
        except PROBLEMS as error:
            problem = f"The list of failures cannot be read. {in_plain_words(error)}"
        return {
            "count": sum(bits.bit_count() for bits in chosen.values()),
            "size": PAGE,
            "note": problem,
            "tasks": [
                {
                    "index": index,
                    "key": keys[index] if index < len(keys) else None,
                    "state": name,
                    "failure": _failure(job, index, recorded.get(str(index))) if name == "Failed" else None,
                }
                for index, name in shown
            ],
        }

    async def _source(self, job: BatchJob) -> _Source:
        session = replace(self._session, namespace=job.metadata.namespace)
        source = self._sources.pop(job.metadata.uid, None) or _Source(Access(session, job=job.metadata.name))
        self._sources[job.metadata.uid] = source
        if len(self._sources) > _JOBS_KEPT:
            await self._sources.pop(next(iter(self._sources))).access.close()
        return source

    async def close(self) -> None:
        for source in self._sources.values():
            with contextlib.suppress(*PROBLEMS):
                await source.access.close()


def _matching(text: str, keys: Sequence[str], total: int) -> int:
    """Return the set of the tasks whose key holds the text, or whose index it is."""
    if not (text := text.strip().casefold()):
        return -1
    by_index = [int(text)] if text.isdecimal() and len(text) < 8 and int(text) < total else []
    return indexes.of([*by_index, *(index for index, key in enumerate(keys) if text in key.casefold())])


def _failure(job: BatchJob, index: int, recorded: Object | None) -> Object | None:
    """Say how a task has failed. The status knows that of a few, and may be ahead of the record."""
    first = job.status.array and job.status.array.failure
    past = next((one for one in reversed(job.status.attempts or ()) if one.index == index), None)
    found = recorded
    if first and first.index == index:
        found = {"reason": first.reason, "exitCode": first.exit_code, "message": first.message}
    elif past and not (recorded and (recorded["attempt"], recorded["reason"]) == (past.number, past.reason)):
        found = {"reason": past.reason, "exitCode": past.exit_code}
    return found and found | {"remedy": remedies.remedy(found["reason"])}
