"""`jobferry wait`, and what other commands say of a job's state."""

import asyncio
import sys
import time

from rich.progress import MofNCompleteColumn

from jobferry.api.job import BatchJob
from jobferry.api.status import Phase
from jobferry.cli.console import CliError, Format, progress_bar, say, show
from jobferry.cli.session import POLL_INTERVAL, Session, is_over

TIMED_OUT = 124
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

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._said: str | None = ""

    def note(self, job: BatchJob) -> None:
        """Say why the job waits, if the reason is new and the first few seconds have passed."""
        status = job.status
        waits = status.phase is not Phase.RUNNING and not status.finished
        if waits and status.reason != self._said and time.monotonic() - self._since > _SILENCE:
            self._said = status.reason
            say(f"{job.metadata.name} waits. {state_of(job)}")


async def until_over(session: Session, job: BatchJob, timeout: float | None = None) -> BatchJob:
    """Poll a job until it has finished, and return it. Meanwhile, show an array's progress."""
    reporter, began, counted = WaitReporter(), time.monotonic(), ""
    with progress_bar(MofNCompleteColumn()) as progress:
        bar = progress.add_task("", visible=False)
        while not is_over(job):
            if timeout is not None and time.monotonic() - began >= timeout:
                raise CliError(f"{job.metadata.name} has not finished in time. {state_of(job)}", TIMED_OUT)
            reporter.note(job)
            if tasks := job.status.tasks:
                counts = f"{tasks.succeeded} succeeded, {tasks.failed} failed, {tasks.running} running"
                ended = tasks.succeeded + tasks.failed
                progress.update(bar, description=counts, completed=ended, total=tasks.total, visible=True)
                if counts != counted and not sys.stderr.isatty():
                    say(f"{job.metadata.name}: {counts} of {tasks.total}")
                counted = counts
            await asyncio.sleep(POLL_INTERVAL)
            job = await session.again(job)
    return job


async def wait(session: Session, name: str, timeout: float | None, output: Format | None) -> int:
    """Wait for a job to end, report how it did, and return its exit code."""
    job = await until_over(session, await session.job(name), timeout)
    if output:
        show(await session.body(name), output)
    else:
        say(f"{name} has ended. {state_of(job)}")
    return job.status.exit_code or 0
