"""What the status of an array says of it as a whole."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from jobferry.api import indexes
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.tasks import ArrayState, Failure, Tasks
from jobferry.lifecycle import desired_state, whereabouts
from jobferry.lifecycle.array.batches import Task
from jobferry.lifecycle.decision import TaskView
from jobferry.lifecycle.evidence import Retryable
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE, Outcome
from jobferry.lifecycle.transitions import finished

_INDEXES_SHOWN = 1000
_KEYS_SHOWN = 50
_ORDINARY = (None, Reason.SUBMITTING, Reason.QUEUED, Reason.STARTING, Reason.RUNNING)


def counts(state: ArrayState, record: str | None, view: TaskView) -> Tasks:
    """Count the array's tasks in each state. One whose row has been removed counts until it has ended."""
    running = sum(batch.started.bit_count() for batch in state.task_batches)
    queued = sum((batch.accepted & ~batch.started).bit_count() for batch in state.task_batches)
    total = state.total - (state.dropped & ~state.live).bit_count()
    succeeded, failed = state.succeeded.bit_count(), state.failed
    keys = map(view.key, islice(indexes.members(failed), _KEYS_SHOWN))
    return Tasks(
        total=total,
        succeeded=succeeded,
        failed=failed.bit_count(),
        running=running,
        queued=queued,
        pending=total - succeeded - failed.bit_count() - running - queued,
        progress=f"{succeeded}/{total}",
        failed_indexes=indexes.ranges(failed, _INDEXES_SHOWN),
        failed_keys=[*filter(None, keys)] or None,
        record=record,
    )


def _counted(status: JobStatus, state: ArrayState, view: TaskView, now: datetime) -> tuple[JobStatus, Tasks]:
    """Put the array's state and counts into the status, with its submit and start times once it has them."""
    tasks = counts(state, status.tasks.record if status.tasks else None, view)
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
    status: JobStatus,
    state: ArrayState,
    live: Sequence[Task],
    hold: Retryable | None,
    view: TaskView,
    now: datetime,
) -> JobStatus:
    """Return the status of an unfinished array, with one phase, reason and message for all its tasks.

    `hold` says why no further tasks are submitted, if anything stops them.
    """
    status, tasks = _counted(status, state, view, now)
    # Not the running tasks' messages: only why others wait is news.
    waits = [
        task.step.status
        for task in live
        if task.step.status.message and task.step.status.phase is not Phase.RUNNING
    ]
    wait = min(waits, key=lambda one: one.reason in _ORDINARY, default=None)
    notable = wait is not None and wait.reason not in _ORDINARY
    reason: str | None
    jobs = [batch for batch in state.batches if not batch.is_packed]
    if tasks.running or (status.start_time and jobs and not notable):
        phase, reason = Phase.RUNNING, Reason.RUNNING
    elif any(batch.accepted for batch in jobs):
        phase, reason = Phase.QUEUED, (wait and wait.reason) or Reason.QUEUED
    else:
        phase = Phase.SUSPENDED if hold is desired_state.SUSPENDED and not state.batches else Phase.PENDING
        reason = wait.reason if wait else hold.reason if hold and not jobs else Reason.SUBMITTING
    why = wait.message if wait and (notable or phase is not Phase.RUNNING or not tasks.running) else None
    shown = next((task.step.status for task in live if task.native_id), status)
    earliest = min(filter(None, (one.estimated_start_time for one in waits)), default=None)
    start = whereabouts.estimate(status.estimated_start_time, earliest, status.submit_time)
    return status.but(
        estimated_start_time=start if reason == Reason.QUEUED else None,
        phase=phase,
        reason=reason,
        message=". ".join(
            filter(None, dict.fromkeys([_in_words(tasks), why, hold.message if hold else None]))
        ),
        native_id=shown.native_id,
        privileged=shown.privileged or status.privileged,
    )


def final(status: JobStatus, state: ArrayState, view: TaskView, now: datetime) -> JobStatus:
    """Return the status of an array that has ended, which is a success only if every task succeeded."""
    if state.failed and not (state.failure or state.halted):
        state = state.but(failure=_first_failure(status, state, view))
    status, tasks = _counted(status, state, view, now)
    words, halted = _in_words(tasks), state.halted
    comes_first = halted and halted.reason in (Reason.CANCELLED, Reason.DEPENDENCY_FAILED)
    cause = halted if comes_first else state.failure or halted
    if not state.remaining:
        return finished(status, Outcome(Reason.COMPLETED, words, 0), now)
    if cause is None:
        return finished(status, Outcome(Reason.CANCELLED, f"{words}. The job was deleted"), now)
    if tasks.pending and not halted:
        words += ", which do not start, since more than maxFailed have failed"
    said = (
        f"Task {view.key(cause.index) or cause.index}: {cause.message}"
        if cause is state.failure
        else cause.message
    )
    return finished(
        status, Outcome(Reason(cause.reason), f"{words}. {said}", cause.exit_code, cause.signal), now
    )


def _first_failure(status: JobStatus, state: ArrayState, view: TaskView) -> Failure:
    """Describe a failed task of an array that has no details of one, as after that one was reset."""
    own = state.failed & ~state.unmet
    index = next(indexes.members(own or state.unmet))
    if not own:
        return Failure(
            index=index, reason=Reason.DEPENDENCY_FAILED, message=view.why_unmet, exit_code=UNKNOWN_EXIT_CODE
        )
    past = next((one for one in reversed(status.attempts or ()) if one.index == index), None)
    return Failure(
        index=index,
        reason=past.reason if past else Reason.ERROR,
        message="It failed earlier in this run, as status.tasks.record tells",
        exit_code=past.exit_code if past else UNKNOWN_EXIT_CODE,
    )
