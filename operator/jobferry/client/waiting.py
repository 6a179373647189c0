"""Waits for jobs to end, and says meanwhile what state they are in."""

import asyncio
import time
from collections.abc import Sequence

from jobferry.api.job import BatchJob
from jobferry.api.status import Phase
from jobferry.client.errors import JobferryError, TimedOut
from jobferry.client.reporting import Reporter
from jobferry.client.session import POLL_INTERVAL, Session, is_over, parsed

# A job that starts at once should leave nothing but its own output.
_SILENCE = 5


def state_of(job: BatchJob) -> str:
    """Describe a job's state in one line."""
    status = job.status
    if not status.reason:
        return "No operator has taken it up yet. Is `jobferry operator` running?"
    return f"{status.reason}: {status.message}"


class WaitReporter:
    """Says why a job has not started, once for each reason."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._since = reporter, time.monotonic()
        self._said: str | None = ""

    def note(self, job: BatchJob) -> None:
        """Say why the job waits, if the reason is new and the first few seconds have passed."""
        status = job.status
        waits = status.phase is not Phase.RUNNING and not status.finished
        if waits and status.reason != self._said and time.monotonic() - self._since > _SILENCE:
            self._said = status.reason
            self._reporter.say(f"{job.metadata.name} waits. {state_of(job)}")


async def until_over(session: Session, job: BatchJob, timeout: float | None = None) -> BatchJob:
    """Poll a job until it has finished, and return it. Meanwhile, show an array's progress."""
    waits, began, counted = WaitReporter(session.reporter), time.monotonic(), ""
    with session.reporter.progress(in_bytes=False) as show:
        while not is_over(job):
            _check_time(job, began, timeout)
            waits.note(job)
            if tasks := job.status.tasks:
                counts = f"{tasks.succeeded} succeeded, {tasks.failed} failed, {tasks.running} running"
                show(counts, tasks.succeeded + tasks.failed, tasks.total)
                if counts != counted and not session.reporter.has_bars:
                    session.reporter.say(f"{job.metadata.name}: {counts} of {tasks.total}")
                counted = counts
            await asyncio.sleep(POLL_INTERVAL)
            job = await session.again(job)
    return job


async def until_all_over(
    session: Session, names: Sequence[str], selector: str | None, timeout: float | None
) -> list[BatchJob]:
    """Wait for the named jobs and those that have these labels now, and return them in that order."""
    chosen = [await session.job(name) for name in names]
    chosen += map(parsed, await session.bodies(selector)) if selector else []
    jobs, began = [*{job.metadata.name: job for job in chosen}.values()], time.monotonic()
    if not jobs:
        raise JobferryError(f"No BatchJob in namespace {session.namespace} has the labels {selector}")
    # The end of one job can make another run again, so the last round must find all as they were.
    while True:
        ended = []
        for job in jobs:
            left = None if timeout is None else timeout - (time.monotonic() - began)
            ended.append(await until_over(session, await session.again(job), left))
        if len(jobs) == 1 or [one.status for one in ended] == [one.status for one in jobs]:
            return ended
        jobs = ended


def _check_time(job: BatchJob, began: float, timeout: float | None) -> None:
    if timeout is not None and time.monotonic() - began >= timeout:
        raise TimedOut(f"{job.metadata.name} has not finished in time. {state_of(job)}")
