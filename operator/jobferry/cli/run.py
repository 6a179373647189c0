"""`jobferry run`."""

import asyncio
import re
import signal

from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.cli.console import CliError, Format, say
from jobferry.cli.control import report
from jobferry.cli.log_sources import Wanted
from jobferry.cli.logs import NoLogs, elsewhere, logs
from jobferry.cli.session import Session
from jobferry.cli.wait import state_of, until_over
from jobferry.kube.client import JOBS, ApiError, Object


def manifest(name: str | None, spec: Object) -> Object:
    """Build a BatchJob from a spec. Without a name, one is generated from the program's."""
    stem = re.sub("[^a-z0-9]+", "-", spec["command"][0].rpartition("/")[2].lower())[:40].strip("-")
    metadata = {"name": name} if name else {"generateName": f"{stem or 'job'}-"}
    return {"apiVersion": names.API_VERSION, "kind": names.JOB, "metadata": metadata, "spec": _given(spec)}


def _given(fields: Object) -> Object:
    """Drop the fields that are unset or empty, at any depth."""
    inner = {name: _given(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in inner.items() if value not in (None, [], {})}


async def detached(session: Session, body: Object, output: Format | None, *, dry_run: bool) -> None:
    """Create the job, or only validate it, and return without waiting."""
    created = await session.create(JOBS, body, dry_run=dry_run)
    if dry_run:
        report(body | {"metadata": {"name": created["metadata"]["name"]}}, "", output or Format.YAML)
    else:
        report(created, "created", output)


async def attached(session: Session, body: Object, *, remove: bool) -> int:
    """Create the job, show its output, and return its exit code. SIGINT or SIGTERM cancels the job."""
    job = BatchJob.model_validate(await session.create(JOBS, body))
    name = job.metadata.name
    say(f"Created BatchJob {name}")
    following, received = asyncio.create_task(_to_the_end(session, job)), []

    def interrupt(number: int) -> None:
        received.append(number)
        following.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    try:
        job = await following
        if job.status.exit_code:
            say(f"{name} failed. {state_of(job)}")
        code = job.status.exit_code or 0
    except asyncio.CancelledError:
        await session.patch(name, {"cancel": True})
        say(f"Cancelled BatchJob {name}")
        code = 128 + (received[0] if received else signal.SIGINT)
    if remove:
        await session.api.delete(JOBS.path(session.namespace, name), {"uid": job.metadata.uid})
    return code


async def _to_the_end(session: Session, job: BatchJob) -> BatchJob:
    """Show the job's output if that is possible, and return the job once it has ended."""
    try:
        await logs(session, job.metadata.name, Wanted(follow=True, from_start=True))
    except NoLogs:
        if why := elsewhere(await session.again(job)):
            say(why)
    except (CliError, ApiError) as error:
        # The job runs all the same, and a script depends on its exit code.
        say(f"The job's output cannot be shown: {error}")
    return await until_over(session, await session.again(job))
