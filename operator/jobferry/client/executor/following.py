"""Follows the jobs of an executor, and hands each task's result to its future."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from functools import partial
from http import HTTPStatus
from typing import Any

from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.api.status import Phase
from jobferry.client import archives, copying
from jobferry.client.access import Access
from jobferry.client.errors import JobFailed, JobferryError
from jobferry.client.executor import payload
from jobferry.client.executor.worker import RESULT
from jobferry.client.session import POLL_INTERVAL, Session, is_over, parsed, patiently
from jobferry.client.waiting import WaitReporter
from jobferry.kube.client import ApiError, Object

Unwrap = Callable[[list[Any]], object]

_FETCHES_AT_ONCE = 4


class Follower:
    """Follows all jobs with one label, in one request a second however many they are."""

    def __init__(self, selector: str) -> None:
        self._selector = selector
        self._listing: asyncio.Task[dict[str, Object]] | None = None
        self._fetches = asyncio.Semaphore(_FETCHES_AT_ONCE)

    async def follow(
        self, session: Session, job: BatchJob, futures: Sequence[Future[Any]], unwrap: Unwrap
    ) -> BatchJob:
        """Settle the future of each task as that ends, and return the job once none is left.

        A laptop may sleep for a night, so no outage ends it.
        """
        waits, left = WaitReporter(session.reporter), indexes.below(len(futures))
        while not all(future.done() for future in reversed(futures)):
            job = await patiently(partial(self._next, session, job), math.inf)
            waits.note(job)
            if job.status.work_dir and not job.status.works_in_own_folder:
                await session.patch(job.metadata.name, {"cancel": True})
                raise JobferryError(
                    f"Each call needs a folder of its own, and cannot run in {job.status.work_dir}"
                )
            array = job.status.array
            ended = left & (-1 if is_over(job) else array.succeeded | array.failed if array else 0)
            if chosen := [index for index in indexes.members(ended) if not futures[index].done()]:
                await patiently(partial(self._deliver, session, job, chosen, futures, unwrap), math.inf)
            left &= ~ended
        return job

    async def _next(self, session: Session, job: BatchJob) -> BatchJob:
        async def listed() -> dict[str, Object]:
            await asyncio.sleep(POLL_INTERVAL)
            return {body["metadata"]["uid"]: body for body in await session.bodies(self._selector)}

        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(listed())
        body = (await asyncio.shield(self._listing)).get(job.metadata.uid)
        if body is None:
            return await session.again(job)
        return job if body["metadata"]["resourceVersion"] == job.metadata.resource_version else parsed(body)

    async def _deliver(
        self,
        session: Session,
        job: BatchJob,
        chosen: list[int],
        futures: Sequence[Future[Any]],
        unwrap: Unwrap,
    ) -> None:
        failures = _Failures(job)
        paths = {
            f"{index}/{RESULT}" if job.spec.array else RESULT: index
            for index in chosen
            if not futures[index].done()
        }

        async def settle(path: str, result: bytes | None) -> None:
            index = paths.pop(path)
            # A future's callbacks may call the client, which this thread serves.
            await asyncio.to_thread(_settle, futures[index], result, failures.of(index), unwrap)

        async with self._fetches, Access(session, job=job.metadata.name) as access:
            with _unless_absent():
                async for path, result in archives.fetch(access, {}, [*paths] if job.status.folders else []):
                    await settle(path, result)
            for path in [*paths]:
                large = None
                with _unless_absent():
                    if job.status.folders and failures.may_have_result(paths[path]):
                        large = b"".join([piece async for piece in copying.pieces(access, {}, path)])
                await settle(path, large)


@contextlib.contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != HTTPStatus.GONE:
            raise


class _Failures:
    """Tells how a job's tasks have failed, as far as its status says."""

    def __init__(self, job: BatchJob) -> None:
        self._job, array = job, job.status.array
        self._succeeded = array.succeeded if array else -(job.status.phase is Phase.SUCCEEDED)
        self._failed = array.failed if array else -1

    def may_have_result(self, index: int) -> bool:
        return bool((self._succeeded | self._failed) >> index & 1)

    def of(self, index: int) -> JobFailed | None:
        status, name = self._job.status, self._job.metadata.name
        if self._succeeded >> index & 1:
            return None
        reason, message, code = status.reason or "", status.message, status.exit_code
        if status.array and self._failed >> index & 1:
            first, name = status.array.failure, f"{name}, task {index},"
            past = next((one for one in reversed(status.attempts or ()) if one.index == index), None)
            if first and first.index == index:
                reason, message, code = first.reason, first.message, first.exit_code
            else:
                reason, code = (past.reason, past.exit_code) if past else ("Error", None)
                message = "its status.tasks.record has more"
        return JobFailed(f"BatchJob {name} has failed. {reason}: {message}", reason, code or 1)


def _settle(future: Future[Any], result: bytes | None, failure: JobFailed | None, unwrap: Unwrap) -> None:
    # It may have been cancelled meanwhile.
    with contextlib.suppress(InvalidStateError):
        try:
            value = unwrap(payload.values_in(result, failure))
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(value)
