"""The test jobs of `jobferry doctor`: one that succeeds, and one that is listed and then cancelled."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from jobferry import remedies
from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.status import Phase, Reason
from jobferry.client.manifests import job_of
from jobferry.client.session import POLL_INTERVAL, Session, is_over
from jobferry.client.waiting import state_of
from jobferry.kube.client import JOBS, Object

JOB, LISTING, CANCEL = "test job", "listing", "cancel"

_NOT_SHARED = "Check that compute nodes can write spec.workRoot at the same path, and spec.prologue."
# These go before the usual remedy.
_FOR_TEST_JOBS: dict[str | None, str] = {
    Reason.BACKEND_NOT_FOUND: "",
    Reason.REJECTED: "Where the site wants a setting, give --queue or --account, or use spec.defaults.",
    Reason.QUEUED: "The queue is busy. Give a longer --timeout, or another --queue.",
    Reason.LOST: _NOT_SHARED,
    Reason.START_ERROR: _NOT_SHARED,
    Reason.ERROR: _NOT_SHARED,
}
_NOT_LISTED = (
    "On the login node, check that the scheduler lists this user's jobs under the names that they were"
    " submitted with. Give a --timeout well above the backend's pollInterval."
)
_NOT_CANCELLED = "Try the scheduler's cancel command on that job, and ask the site why it does not end it."


class Finding(NamedTuple):
    """The result of one step of `jobferry doctor`."""

    step: str
    result: str
    """ok, failed or skipped."""
    message: str = ""
    remedy: str = ""


class Trial:
    """Runs the test jobs on a backend, and deletes them afterwards."""

    def __init__(
        self,
        session: Session,
        spec: Object,
        timeout: float,
        fault: Callable[[str], Awaitable[Finding | None]],
    ) -> None:
        """`fault` gives a step's failure if the backend has stopped being ready, which ends any wait."""
        self._session, self._spec, self._timeout, self._fault = session, spec, timeout, fault

    async def findings(self) -> AsyncIterator[Finding]:
        """Yield each step's result, and stop after the first failure."""
        async with self._job("echo", "hello") as job:
            job = await self._until(job, JOB, lambda _: False)
        if job.status.exit_code != 0:
            yield await self._fault(JOB) or self._failure(JOB, job)
            return
        yield Finding(JOB, "ok", job.status.message or "")
        if job.status.simulated:
            return
        # It outlasts both waits, so only the cancel can end it.
        async with self._job("sleep", str(math.ceil(self._timeout) * 2 + 60)) as job:
            job = await self._until(job, LISTING, _is_listed_and_running)
            if not _is_listed_and_running(job):
                unlisted = job.status.start_time and not (job.status.attempt and job.status.attempt.listed)
                remedy = _NOT_LISTED if unlisted else ""
                yield await self._fault(LISTING) or self._failure(LISTING, job, remedy)
                return
            yield Finding(LISTING, "ok", f"It shows job {job.status.native_id}")
            await self._session.patch(job.metadata.name, {"cancel": True})
            job = await self._until(job, CANCEL, lambda _: False)
        if is_over(job) and job.status.reason == Reason.CANCELLED:
            yield Finding(CANCEL, "ok", job.status.message or "")
        else:
            yield await self._fault(CANCEL) or self._failure(CANCEL, job, _NOT_CANCELLED)

    @contextlib.asynccontextmanager
    async def _job(self, *command: str) -> AsyncIterator[BatchJob]:
        """Create a test job, and delete it when the block ends."""
        metadata = {"generateName": "doctor-", "annotations": {names.DOCTOR_ANNOTATION: "true"}}
        spec = {name: value for name, value in self._spec.items() if value is not None}
        body = job_of(spec | {"command": list(command), "deletionPolicy": "Delete"}, None, "") | {
            "metadata": metadata
        }
        job = BatchJob.model_validate(await self._session.create(JOBS, body))
        try:
            yield job
        finally:
            path = JOBS.path(self._session.namespace, job.metadata.name)
            await self._session.api.delete(path, {"uid": job.metadata.uid})

    async def _until(self, job: BatchJob, step: str, wanted: Callable[[BatchJob], bool]) -> BatchJob:
        """Poll the job until it is as wanted or over, or until waiting is of no more use, and return it."""
        deadline = time.monotonic() + self._timeout
        while not (wanted(job) or is_over(job) or job.status.reason == Reason.BACKEND_NOT_FOUND):
            if time.monotonic() > deadline or await self._fault(step):
                break
            await asyncio.sleep(POLL_INTERVAL)
            job = await self._session.again(job)
        return job

    def _failure(self, step: str, job: BatchJob, remedy: str = "") -> Finding:
        """Describe a failed step, by default with the usual remedy for the job's reason."""
        late = (
            "" if is_over(job) else f"It had not ended after {self._timeout:g} s: --timeout allows longer. "
        )
        usual = remedies.remedy(job.status.reason) or ""
        own = _FOR_TEST_JOBS.get(job.status.reason, late)
        return Finding(step, "failed", state_of(job), remedy or f"{own.strip()} {usual}".strip())


def _is_listed_and_running(job: BatchJob) -> bool:
    attempt = job.status.attempt
    return bool(attempt and attempt.listed and job.status.phase is Phase.RUNNING)
