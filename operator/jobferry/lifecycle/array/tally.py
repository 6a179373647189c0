"""Counts an array's attempts that are over: a success, a retry, or a failure for good."""

from collections.abc import Sequence
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.attempt import PastAttempt
from jobferry.api.campaign import RetryRule
from jobferry.api.status import JobStatus, Reason
from jobferry.api.tasks import ArrayState, Batch, Cohort, Failure
from jobferry.lifecycle import retries, usage
from jobferry.lifecycle.array.batches import Task
from jobferry.lifecycle.conditions import one_line
from jobferry.lifecycle.decision import TaskView
from jobferry.lifecycle.outcome import Outcome
from jobferry.lifecycle.transitions import KEPT_ATTEMPTS, finished

Failures = tuple[tuple[PastAttempt, str], ...]

# The tasks of an array differ only in their variables, so these would meet each of the others too.
_REFUSALS = (Reason.REJECTED, Reason.UNSUPPORTED, Reason.PRIVILEGED_DENIED)
# Past this many, a pause is made longer so that it ends with another.
_COHORTS_OF_A_KIND = 4


def count(
    state: ArrayState, ended: Sequence[Task], rules: Sequence[RetryRule], view: TaskView, now: datetime
) -> tuple[ArrayState, Failures]:
    """Enter each ended task in the array's state as succeeded, to be submitted again, or failed for good.

    It also returns the attempts that failed, with their messages.
    """
    succeeded, failures = [], []
    for task in ended:
        outcome, batch = task.step.outcome, task.batch
        # It was given a row or an input that has been replaced since, so how it ended says nothing.
        if state.stale >> task.index & 1:
            state = _with_new_turn(state, 1 << task.index)
            continue
        if outcome and outcome.reason is Reason.COMPLETED:
            succeeded.append(task.index)
            continue
        if outcome:
            failures.append(
                (_past(task, outcome, now).but(key=view.key(task.index)), one_line(outcome.message))
            )
        if not outcome or (batch.outdated and not (outcome.final and task.index < state.cursor)):
            state = _requeued(state, 1 << task.index, [] if batch.outdated else batch.retries or [], None)
        elif not task.attempt.cancelling and (retry := retries.granted(rules, batch.retries, outcome)):
            state = _requeued(
                state, 1 << task.index, retry.counts, now + retry.pause if retry.pause else None
            )
        else:
            state = _failed(state, task, outcome)
    return state.but(remaining=state.remaining & ~indexes.of(succeeded)), tuple(failures)


def count_packed(state: ArrayState, succeeded: int, returned: Sequence[tuple[Batch, int]]) -> ArrayState:
    """Enter packed tasks that have succeeded, and those of each batch that never started."""
    state = _with_new_turn(state, state.stale & (succeeded | sum(tasks for _, tasks in returned)))
    for batch, tasks in returned:
        state = _requeued(state, tasks & ~state.stale, [] if batch.outdated else batch.retries or [], None)
    return state.but(remaining=state.remaining & ~(succeeded & ~state.stale))


def _with_new_turn(state: ArrayState, stale: int) -> ArrayState:
    return state.but(skipped=state.skipped | stale & state.remaining & indexes.below(state.cursor))


def with_history(status: JobStatus, failures: Failures) -> JobStatus:
    """Add failed attempts to the status's history, which keeps only the latest few."""
    history = [*(status.attempts or []), *(past for past, _ in failures)]
    return status.but(attempts=history[-KEPT_ATTEMPTS:] or None)


def with_usage(status: JobStatus, ended: Sequence[Task]) -> JobStatus:
    """Add what these attempts have used to the array's usage."""
    total = status.usage
    for task in ended:
        total = usage.added(total, task.attempt, task.seen)
    return status.but(usage=total)


def _past(task: Task, outcome: Outcome, now: datetime) -> PastAttempt:
    """Build the history entry for a task's attempt that has ended."""
    (past,) = finished(task.step.status.but(start_time=None), outcome, now, task.seen).attempts or []
    return past.but(index=task.index, native_id=task.native_id)


def _failed(state: ArrayState, task: Task, outcome: Outcome) -> ArrayState:
    """Note that a task has failed for good, and halt the array if its other tasks would be refused too.

    The state keeps the details only of the failure with the lowest index.
    """
    if state.failure and state.failure.index < task.index and outcome.reason not in _REFUSALS:
        return state
    failure = Failure(
        index=task.index,
        token=task.attempt.token,
        reason=outcome.reason,
        message=one_line(outcome.message),
        exit_code=outcome.exit_code,
        signal=outcome.signal,
    )
    # A retry asks for more than the others, so its refusal is its own.
    halts = outcome.reason in _REFUSALS and not task.batch.retries
    return state.but(
        failure=min(failure, state.failure or failure, key=lambda one: one.index),
        halted=state.halted or (failure if halts else None),
    )


def _requeued(state: ArrayState, tasks: int, counts: list[int], due: datetime | None) -> ArrayState:
    """Put tasks into a cohort, to be submitted again at `due` or later.

    A task at or past the cursor needs no cohort, since its turn is still to come.
    """
    if not (tasks := tasks & indexes.below(state.cursor)):
        return state
    kind = [cohort for cohort in state.cohorts if cohort.retries == counts]
    joined = next((cohort for cohort in kind if cohort.due == due), None)
    if joined is None and len(kind) >= _COHORTS_OF_A_KIND:
        joined = kind[-1]
    times = filter(None, [due, joined.due if joined else None])
    cohort = Cohort(
        indexes=(joined.indexes if joined else 0) | tasks, retries=counts, due=max(times, default=None)
    )
    return state.but(cohorts=[*(other for other in state.cohorts if other is not joined), cohort])
