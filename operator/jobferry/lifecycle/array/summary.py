"""What the status of an array says of it as a whole."""

from collections.abc import Sequence
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.tasks import ArrayState, Tasks
from jobferry.lifecycle import desired_state
from jobferry.lifecycle.array.batches import Task
from jobferry.lifecycle.evidence import Retryable
from jobferry.lifecycle.outcome import Outcome
from jobferry.lifecycle.transitions import finished

_INDEXES_SHOWN = 1000
_ORDINARY = (None, Reason.SUBMITTING, Reason.QUEUED, Reason.STARTING, Reason.RUNNING)


def counts(state: ArrayState, record: str | None) -> Tasks:
    """Count the array's tasks in each state."""
    running = sum(batch.started.bit_count() for batch in state.batches)
    queued = sum((batch.accepted & ~batch.started).bit_count() for batch in state.batches)
    succeeded, failed = state.total - state.remaining.bit_count(), state.failed
    return Tasks(
        total=state.total,
        succeeded=succeeded,
        failed=failed.bit_count(),
        running=running,
        queued=queued,
        pending=state.remaining.bit_count() - failed.bit_count() - running - queued,
        progress=f"{succeeded}/{state.total}",
        failed_indexes=indexes.ranges(failed, _INDEXES_SHOWN),
        record=record,
    )


def _counted(status: JobStatus, state: ArrayState, now: datetime) -> tuple[JobStatus, Tasks]:
    """Put the array's state and counts into the status, with its submit and start times once it has them."""
    tasks = counts(state, status.tasks.record if status.tasks else None)
    progressed = tasks.running or (status.tasks and tasks.succeeded > status.tasks.succeeded)
    times = {
        "submit_time": status.submit_time or (now if state.batches else None),
        "start_time": status.start_time or (now if progressed else None),
    }
    return status.but(array=state, tasks=tasks, **times), tasks


def with_adopted_times(status: JobStatus, tasks: Sequence[Task], now: datetime) -> tuple[JobStatus, datetime]:
    """Date an adopted array's start by its tasks' records, and return when the last of them ended.

    Any other array is followed as it runs, so for that the time is now.
    """
    records = [task.seen.record if task.batch.adopted and task.seen else None for task in tasks]
    starts = [one.started for one in records if one and one.started]
    ends = [one.finished for one in records if one and one.finished]
    if not (starts and ends and status.submit_time):
        return status, now
    start = max(status.submit_time, min([*starts, status.start_time or now]))
    return status.but(start_time=start), max(start, min(max(ends), now)) if len(ends) == len(tasks) else now


def _in_words(tasks: Tasks) -> str:
    """Describe the counts for a message, such as "3 of 10 tasks succeeded, 7 running"."""
    others = {name: getattr(tasks, name) for name in ("failed", "running", "queued", "pending")}
    parts = [f"{number} {name}" for name, number in others.items() if number]
    return ", ".join([f"{tasks.succeeded} of {tasks.total} tasks succeeded", *parts])


def interim(
    status: JobStatus, state: ArrayState, live: Sequence[Task], hold: Retryable | None, now: datetime
) -> JobStatus:
    """Return the status of an unfinished array, with one phase, reason and message for all its tasks.

    `hold` says why no further tasks are submitted, if anything stops them.
    """
    status, tasks = _counted(status, state, now)
    # Not the running tasks' messages: only why others wait is news.
    waits = [
        task.step.status
        for task in live
        if task.step.status.message and task.step.status.phase is not Phase.RUNNING
    ]
    wait = min(waits, key=lambda one: one.reason in _ORDINARY, default=None)
    notable = wait is not None and wait.reason not in _ORDINARY
    reason: str | None
    if tasks.running or (status.start_time and state.batches and not notable):
        phase, reason = Phase.RUNNING, Reason.RUNNING
    elif tasks.queued:
        phase, reason = Phase.QUEUED, (wait and wait.reason) or Reason.QUEUED
    else:
        phase = Phase.SUSPENDED if hold is desired_state.SUSPENDED and not state.batches else Phase.PENDING
        reason = wait.reason if wait else hold.reason if hold and not state.batches else Reason.SUBMITTING
    why = wait.message if wait and (notable or phase is not Phase.RUNNING or not tasks.running) else None
    shown = next((task.step.status for task in live if task.native_id), status)
    return status.but(
        phase=phase,
        reason=reason,
        message=". ".join(
            filter(None, dict.fromkeys([_in_words(tasks), why, hold.message if hold else None]))
        ),
        native_id=shown.native_id,
        privileged=shown.privileged or status.privileged,
    )


def final(status: JobStatus, state: ArrayState, now: datetime) -> JobStatus:
    """Return the status of an array that has ended, which is a success only if every task succeeded."""
    status, tasks = _counted(status, state, now)
    words, halted = _in_words(tasks), state.halted
    cause = halted if halted and (halted.reason == Reason.CANCELLED or not state.failure) else state.failure
    if not state.remaining:
        return finished(status, Outcome(Reason.COMPLETED, words, 0), now)
    if cause is None:
        return finished(status, Outcome(Reason.CANCELLED, f"{words}. The job was deleted"), now)
    if tasks.pending and not halted:
        words += ", which do not start, since more than maxFailed have failed"
    said = f"Task {cause.index}: {cause.message}" if cause is state.failure else cause.message
    return finished(
        status, Outcome(Reason(cause.reason), f"{words}. {said}", cause.exit_code, cause.signal), now
    )
