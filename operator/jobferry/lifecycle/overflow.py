"""Decides when a job moves from one member of its pool to the next.

A job is leaving while `status.overflowedFrom` names the member that it is still pinned to.
"""

from datetime import datetime, timedelta

from jobferry.api.status import JobStatus, Reason
from jobferry.lifecycle.evidence import Retryable

_LONGEST_WAIT = 100 * 365 * 86400


def due(status: JobStatus, after: float) -> datetime | None:
    """Return when the job will have waited `after` seconds in a queue, or None if it cannot move.

    An array moves whole or not at all, so it stays once any of its tasks has started.
    """
    if not status.pinned or _has_started(status) or status.held_by_journal:
        return None
    since = min(batch.submit_time for batch in status.array.batches) if status.array else status.submit_time
    return since and since + timedelta(seconds=min(after, _LONGEST_WAIT))


def home(status: JobStatus) -> str | None:
    """Return the member that an array must stay with because a task of it has started, or None."""
    return status.array.placement.name if status.array and _has_started(status) else None


def is_leaving(status: JobStatus) -> bool:
    """True if the job is to move on in its pool, but has not yet been taken back from its current member."""
    return status.pinned is not None and status.pinned.name in (status.overflowed_from or ())


def leave(status: JobStatus) -> JobStatus:
    """Record in the status that the job is leaving the member that it is pinned to."""
    assert status.pinned
    return status.but(overflowed_from=[*(status.overflowed_from or ()), status.pinned.name])


def moves_on(member: str) -> Retryable:
    """Return the reason that a job shows while it moves from `member` to a later member of its pool."""
    return Retryable(Reason.SUBMITTING, f"It has waited too long on {member}, so it moves on in its pool")


def after_step(before: JobStatus, after: JobStatus) -> JobStatus:
    """Take a member off `overflowedFrom` if the job has started, ended or been placed anew there.

    In those cases the job has not left the member after all.
    """
    place = after.latest_placement
    if not (place and after.overflowed_from):
        return after
    if _has_started(after) or after.finished or (after.pinned and not before.pinned):
        return after.but(
            overflowed_from=[name for name in after.overflowed_from if name != place.name] or None
        )
    return after


def _has_started(status: JobStatus) -> bool:
    """True if the job or any of its tasks has started. A task that has failed counts as started."""
    return bool(status.start_time or (status.array and status.array.failure))
