"""A job's move from one member of its pool to the next.

It is on its way out while the member that it is pinned to is among those that it has overflowed from.
"""

from datetime import datetime, timedelta

from jobferry.api.status import JobStatus, Reason
from jobferry.lifecycle.evidence import Deferred

_LONGEST_WAIT = 100 * 365 * 86400


def due(status: JobStatus, after: float) -> datetime | None:
    """When it will have waited too long. An array moves whole, or not at all."""
    if not status.pinned or _has_started(status):
        return None
    since = min(batch.submit_time for batch in status.array.batches) if status.array else status.submit_time
    return since and since + timedelta(seconds=min(after, _LONGEST_WAIT))


def home(status: JobStatus) -> str | None:
    """The member that an array stays with, once a task of it has started."""
    return status.array.placement.name if status.array and _has_started(status) else None


def is_leaving(status: JobStatus) -> bool:
    return status.pinned is not None and status.pinned.name in (status.overflowed_from or ())


def leave(status: JobStatus) -> JobStatus:
    assert status.pinned
    return status.but(overflowed_from=[*(status.overflowed_from or ()), status.pinned.name])


def moves_on(member: str) -> Deferred:
    return Deferred(Reason.SUBMITTING, f"It has waited too long on {member}, so it moves on in its pool")


def after_step(before: JobStatus, after: JobStatus) -> JobStatus:
    """A job has not left the member where it has started, has ended or has been placed anew."""
    place = after.latest_placement
    if not (place and after.overflowed_from):
        return after
    if _has_started(after) or after.finished or (after.pinned and not before.pinned):
        return after.but(
            overflowed_from=[name for name in after.overflowed_from if name != place.name] or None
        )
    return after


def _has_started(status: JobStatus) -> bool:
    return bool(status.start_time or (status.array and status.array.failure))
