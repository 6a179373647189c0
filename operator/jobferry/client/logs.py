"""A job's output: which attempts to show, and when to stop."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.client import tasks
from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.log_sources import Attempts, PodLogs, SiteLogs, Wanted, Write
from jobferry.client.reporting import one_line
from jobferry.client.session import POLL_INTERVAL, Session, is_over, patiently
from jobferry.client.waiting import WaitReporter, state_of
from jobferry.lifecycle import edits


async def logs(session: Session, name: str, wanted: Wanted, write: Write) -> None:
    """Write the output of the wanted attempt, or with --follow of each attempt until the job ends."""
    job = await session.job(name)
    if (wanted.index is not None) + (wanted.key is not None) + wanted.failed > 1:
        raise JobferryError("Give only one of --index, --key and --failed", 2)
    if (wanted.key is not None or wanted.failed) and not is_latest(job, wanted.run):
        raise JobferryError("--key and --failed are for the latest run; choose a task with --index", 2)
    async with Access(session, job=name) as access:
        if wanted.failed:
            return await _of_failed(session, access, job, replace(wanted, follow=False), write)
        if wanted.key is not None:
            wanted = replace(wanted, index=(await tasks.with_key(access, wanted.key)).index)
        return await _of_one(session, access, job, wanted, write)


async def _of_failed(session: Session, access: Access, job: BatchJob, wanted: Wanted, write: Write) -> None:
    """Write the output of each task that has failed, under a heading, or of a plain job's last failure."""
    array, name, say = job.status.array, job.metadata.name, session.reporter.say
    if not array:
        failures = [past.number for past in job.status.attempts or () if past.exit_code]
        if not failures:
            return say(f"No attempt of BatchJob {name} has failed. {state_of(job)}")
        return await _of_one(
            session, access, job, replace(wanted, attempt=wanted.attempt or failures[-1]), write
        )
    if array.unmet:
        say(f"{array.unmet.bit_count()} tasks did not start, for want of their counterparts")
    elif not array.failed:
        say(f"No task of BatchJob {name} has failed. {state_of(job)}")
    keys = {one.index: one.key for one in await tasks.listed(access, {"failed": 1})} if array.key else {}
    for index in indexes.members(array.failed & ~array.unmet):
        title = f"{keys[index]} (index {index})" if index in keys else f"index {index}"
        write("stdout", f"==> {one_line(title)} <==\n".encode())
        if why := _why_failed(job, index):
            say(why)
        try:
            await _of_one(session, access, job, replace(wanted, index=index), write)
        except NoLogs as error:
            say(str(error))
    return None


def _why_failed(job: BatchJob, index: int) -> str | None:
    """Say how a task has failed, as far as the status still knows. Its own output may not tell."""
    first = job.status.array and job.status.array.failure
    if first and first.index == index:
        return f"{first.reason}: {first.message}"
    past = next((one for one in reversed(job.status.attempts or ()) if one.index == index), None)
    return f"{past.reason}, with exit code {past.exit_code}" if past else None


async def _of_one(session: Session, access: Access, job: BatchJob, wanted: Wanted, write: Write) -> None:
    if latest := is_latest(job, wanted.run):
        check_index(job, wanted.index)
    site, pods = SiteLogs(access, wanted, write, session.reporter), PodLogs(session, wanted, write)

    def source_of(job: BatchJob) -> SiteLogs | PodLogs | None:
        if why := elsewhere(job):
            raise NoLogs(why)
        return site if job.status.folders and not runs_as_pod(job) else pods if _had_pod(job) else None

    if wanted.follow and latest:
        return await _follow(session, job, source_of, wanted)
    source = source_of(job)
    attempts = await source.attempts(job) if source else {}
    if not (source and (chosen := _next(attempts, wanted, None))):
        raise _nothing(job, attempts, wanted)
    return await source.show_new(chosen[0])


def is_latest(job: BatchJob, run: int | None) -> bool:
    """True if --run is absent or names the latest run. A run that is still to come is refused."""
    latest = job.status.run or 1
    if run and run > latest:
        raise JobferryError(f"BatchJob {job.metadata.name} has no run {run}; its latest is {latest}")
    return run in (None, latest)


def runs_as_pod(job: BatchJob) -> bool:
    latest = job.status.latest_placement
    return latest is not None and latest.site == "pod"


def elsewhere(job: BatchJob) -> str | None:
    """Return why the operator cannot read a job's logs, or None if it can."""
    status, name = job.status, f"BatchJob {job.metadata.name}"
    if status.simulated:
        return f"{name} is simulated, so it has no logs"
    place = status.latest_placement
    match place and place.site.partition(":")[0]:
        case "awsbatch":
            return f"The logs of {name} are in CloudWatch, in the group /aws/batch/job"
        case "slurmrest" if place:
            return (
                f"slurmrestd gives no access to files. The logs of {name} are on the site, in {place.folder}"
            )
    return None


def _had_pod(job: BatchJob) -> bool:
    """True if the job may have a pod with logs. Between two attempts, its status names no placement."""
    return not job.status.expired and (runs_as_pod(job) or bool(job.status.attempts))


def check_index(job: BatchJob, index: int | None, *, needed: bool = True) -> None:
    """Raise `JobferryError` if --index does not fit the job, or is `needed` and missing."""
    name, array = job.metadata.name, job.status.array
    if not (array or job.spec.array):
        # A script's directive can make an array, which shows only once the run begins.
        may_be_one = (job.spec.script or job.spec.script_from) and not (
            edits.has_begun(job.status) or job.status.finished
        )
        if index is not None and not may_be_one:
            raise JobferryError(f"BatchJob {name} is no array, so --index does not apply")
    elif index is None and needed:
        raise JobferryError(f"BatchJob {name} is an array; give --index, --key or --failed")
    elif array and index is not None and index >= array.total:
        raise JobferryError(f"BatchJob {name} has no index {index}; its tasks are 0 to {array.total - 1}")


async def _follow(
    session: Session,
    job: BatchJob,
    source_of: Callable[[BatchJob], SiteLogs | PodLogs | None],
    wanted: Wanted,
) -> None:
    """Poll the job, and print new output until the wanted job, task or attempt has ended."""
    reporter, current, answered = WaitReporter(session.reporter), None, False
    attempts: Attempts = {}
    listed_at = None
    while True:
        # Decided before the read, so that the read has the last lines.
        done = _has_ended(job, wanted)
        check_index(job, wanted.index)
        reporter.note(job)
        # Just after an edit, the status leads to the old run's output.
        stale = not answered and job.status.finished and not is_over(job)
        if not stale and (source := source_of(job)):
            if not attempts or listed_at != job.metadata.resource_version:
                listing = partial(source.attempts, job)
                attempts = await (patiently(listing) if answered else listing())
                listed_at, answered = job.metadata.resource_version, True
            for attempt in _next(attempts, wanted, current):
                if current not in (None, attempt):
                    session.reporter.say(f"Attempt {attempts[attempt]} follows")
                current = attempt
                await patiently(partial(source.show_new, attempt))
        if done and current is None:
            raise _nothing(job, attempts, wanted)
        if done:
            return
        await asyncio.sleep(POLL_INTERVAL)
        job = await session.again(job)
        check_index(job, wanted.index)


def _next(attempts: Attempts, wanted: Wanted, current: str | None) -> list[str]:
    """Return the attempts to show: at first the latest, and later the current one and all after it."""
    keys = [key for key, number in attempts.items() if wanted.attempt in (None, number)]
    if current is None:
        return keys if wanted.from_start else keys[-1:]
    return keys[keys.index(current) :] if current in keys else keys


def _has_ended(job: BatchJob, wanted: Wanted) -> bool:
    """True if the wanted job, task or attempt will write no more."""
    status, array = job.status, job.status.array
    if status.observed_generation != job.metadata.generation:
        return False
    if array and wanted.index is not None and (~array.remaining | array.failed) >> wanted.index & 1:
        return True
    return status.finished or any(
        (past.index, past.number) == (wanted.index, wanted.attempt) for past in status.attempts or []
    )


class NoLogs(JobferryError):
    """The job has no output that can be shown."""


def _nothing(job: BatchJob, attempts: Attempts, wanted: Wanted) -> NoLogs:
    """Make the error that says why there is no output to show."""
    name = f"BatchJob {job.metadata.name}"
    subject = name if wanted.index is None else f"Task {wanted.index} of {name}"
    if job.status.expired:
        return NoLogs(f"{name} has expired. If its logs were kept, `jobferry folders` lists their folder")
    if attempts:
        return NoLogs(f"{subject} has no attempt {wanted.attempt}; its latest is {[*attempts.values()][-1]}")
    if not is_latest(job, wanted.run):
        return NoLogs(f"{subject} has no logs of run {wanted.run} on its present backend")
    return NoLogs(f"{subject} has no logs. {state_of(job)}")
