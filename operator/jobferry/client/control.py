"""Cancels and reruns jobs. Both only patch the spec, so Git can do the same."""

from collections.abc import Iterable
from datetime import UTC, datetime

from jobferry.api import indexes
from jobferry.api.status import Phase, Reason
from jobferry.client import tasks
from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session, is_over
from jobferry.lifecycle import reruns
from jobferry.lifecycle.array import resets


async def cancel(session: Session, name: str) -> bool:
    """Set spec.cancel. False if the job has finished for good."""
    # On a finished job the field would do nothing but hold up the next edit.
    job = await session.job(name)
    # One whose dependency failed would start once that is mended.
    if is_over(job) and job.status.reason != Reason.DEPENDENCY_FAILED:
        return False
    await session.patch(name, {"cancel": True})
    return True


async def rerun(session: Session, name: str, *, failed: bool) -> bool:
    """Change spec.runId, or with `failed` spec.retryId, and clear spec.cancel. False if none failed."""
    job, say = await session.job(name), session.reporter.say
    # With a key, a new retryId also has the rows read again, which is of use at any time.
    if failed and not job.key_column:
        if not is_over(job):
            raise JobferryError(f"BatchJob {name} has not finished; --failed applies once it has")
        if job.status.phase is Phase.SUCCEEDED:
            return False
    if failed and job.status.reason == Reason.DEPENDENCY_FAILED:
        say(f"note: it fails again unless you rerun the job that it needs. {job.status.message}")
    if failed and job.status.reason == Reason.STAGING_FAILED:
        say("note: the command runs again, even where only its upload failed")
    field, current = ("retryId", job.spec.retry_id) if failed else ("runId", job.spec.run_id)
    await session.patch(name, {field: reruns.next_id(current, datetime.now(UTC)), "cancel": None})
    return True


async def rerun_tasks(session: Session, name: str, numbers: Iterable[int], keys: Iterable[str]) -> bool:
    """Name these tasks in spec.rerunTasks, and clear spec.cancel."""
    job = await session.job(name)
    if not (array := job.status.array):
        raise JobferryError(
            f"BatchJob {name} has no tasks" + (" yet" if job.spec.array else ", since it is no array")
        )
    async with Access(session, job=name) as access:
        chosen = [*numbers, *[(await tasks.with_key(access, key)).index for key in keys]]
    if unknown := [one for one in chosen if not 0 <= one < array.total or array.dropped >> one & 1]:
        raise JobferryError(f"BatchJob {name} has no task with the index {unknown[0]}")
    wanted = indexes.of(chosen) | resets.asked_again(job.spec, array)
    asked = {
        "indexes": indexes.ranges(wanted, 2**20),
        "id": resets.next_rerun_id(job.spec, datetime.now(UTC)),
    }
    await session.patch(name, {"rerunTasks": asked, "cancel": None})
    return True
