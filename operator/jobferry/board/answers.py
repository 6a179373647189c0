"""What the page may ask for besides the feed. All of it is read with the caller's own rights."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from datetime import timedelta

from pydantic import ValidationError

from jobferry import clock
from jobferry.api.job import BatchJob
from jobferry.board import logs
from jobferry.board.details import details
from jobferry.board.tasks import TaskLists
from jobferry.client import usage
from jobferry.client.log_sources import Wanted
from jobferry.client.session import Session
from jobferry.kube.client import JOBS, ApiError, Object

Query = Mapping[str, str]

_MOST_DAYS = 3660


class Answers:
    """Reads jobs, tasks, logs and usage afresh. An empty `namespace` stands for all."""

    def __init__(self, session: Session, namespace: str) -> None:
        self._session, self._namespace, self._tasks = session, namespace, TaskLists(session)

    async def job(self, namespace: str, name: str, _: Query) -> Object:
        return details(await self._read(namespace, name))

    async def tasks(self, namespace: str, name: str, query: Query) -> Object:
        job, start = await self._read(namespace, name), _number(query, "start") or 0
        return await self._tasks.page(job, query.get("match", ""), query.get("state", ""), start)

    async def log(self, namespace: str, name: str, query: Query) -> AsyncGenerator[Object]:
        await self._read(namespace, name)
        wanted = Wanted(
            index=_number(query, "index"), attempt=_number(query, "attempt"), run=_number(query, "run")
        )
        return logs.follow(replace(self._session, namespace=namespace), name, wanted)

    async def usage(self, query: Query) -> Object:
        until, days = clock.now() + timedelta(seconds=1), min(_number(query, "days") or 30, _MOST_DAYS)
        by: usage.Grouping = "backend" if query.get("by") == "backend" else "team"
        report = await usage.report(
            self._session, until - timedelta(days), until, by, everywhere=not self._namespace
        )
        return {"rows": report.rows, "running": report.running, "gaps": report.gaps}

    async def close(self) -> None:
        await self._tasks.close()

    async def _read(self, namespace: str, name: str) -> BatchJob:
        if self._namespace not in ("", namespace):
            raise ApiError(404, f"This board shows only namespace {self._namespace}")
        if not (body := await self._session.api.get(JOBS.path(namespace, name))):
            raise ApiError(404, f"There is no BatchJob {name} in namespace {namespace}")
        try:
            return BatchJob.model_validate(body)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise ApiError(422, f"This version of jobferry cannot read the job's {field}") from error


def _number(query: Query, name: str) -> int | None:
    text = query.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None
