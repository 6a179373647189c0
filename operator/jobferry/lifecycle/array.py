"""The lifecycle of an array: count what has ended, and record further batches while there is room."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.campaign import Array
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Reason
from jobferry.api.tasks import ArrayState, Failure
from jobferry.lifecycle import edits, overflow, refill, summary, tally, wishes
from jobferry.lifecycle.batches import Task, follow_batch
from jobferry.lifecycle.decision import Action, BackendView, Decision
from jobferry.lifecycle.evidence import Deferred, Evidence, Refused
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE, Outcome
from jobferry.lifecycle.transitions import finished, waiting
from jobferry.lifecycle.wishes import Wish

_DRAINING = Deferred(Reason.SUBMITTING, "The spec has changed, so the rest waits for the running tasks")


def advance(
    job: BatchJob,
    backend: BackendView | Deferred,
    evidence: Mapping[str, Evidence],
    upstream: Refused | Deferred | None,
    now: datetime,
    token: str,
) -> Decision:
    status, state = job.status, job.status.array
    if isinstance(backend, BackendView):
        status = status.but(backend=backend.placement.name)
    if state is None or not (state.cursor or state.batches):
        obstacle = wishes.obstacle(job, backend, upstream)
        if isinstance(obstacle, Refused):
            return Decision(finished(status, Outcome(obstacle.reason, obstacle.message), now))
        if obstacle:
            return Decision(waiting(status, obstacle))
    if state is None:
        assert isinstance(backend, BackendView)
        if not backend.room:
            return Decision(waiting(status, wishes.no_room(backend)), wants=1)
        everything = indexes.below(backend.task_count)
        state = ArrayState(
            total=backend.task_count, rows=backend.rows, placement=backend.placement, remaining=everything
        )
    return _carry_on(job.but(status=status), state, backend, evidence, now, token)


def _carry_on(
    job: BatchJob,
    state: ArrayState,
    backend: BackendView | Deferred,
    evidence: Mapping[str, Evidence],
    now: datetime,
    token: str,
) -> Decision:
    spec, wish = job.spec, Wish.of(job)
    if edits.request_changed(spec, job.status):
        outdated = [batch.but(outdated=True) for batch in state.batches]
        state = state.but(batches=outdated, cursor=0, cohorts=[], failure=None, halted=None)
    if not edits.leaves_simulation(spec, job.status):
        job = job.but(status=job.status.but(settings_hash=edits.settings_hash(spec)))
    hold = wishes.obstacle(job, backend, None)
    if isinstance(hold, Refused) and (hold is wishes.CANCELLED or not state.halted):
        state = state.but(
            halted=Failure(reason=hold.reason, message=hold.message, exit_code=UNKNOWN_EXIT_CODE)
        )
    too_many_failed = _too_many_failed(job, state)
    wish = replace(wish, withdraw=wish.withdraw or too_many_failed)

    state, tasks = _follow(state, backend, evidence, wish, now)
    state, failures = tally.count(state, [task for task in tasks if task.over], spec.retry, now)
    status = tally.with_history(job.status, failures)
    live = [task for task in tasks if not task.over]
    new_work = edits.work_changed(spec, status)
    ending = bool(state.halted or job.metadata.deletion_timestamp) or _too_many_failed(job, state)

    if not state.batches and new_work and not (spec.cancel or job.metadata.deletion_timestamp):
        again = Deferred(Reason.SUBMITTING, "The spec has changed, so a new run follows")
        return Decision(waiting(edits.start_over(spec, status.but(array=state)), again), failures=failures)
    if not state.batches and (ending or not (state.untried or state.cohorts)):
        return Decision(summary.final(status, state, now), failures=failures)

    fill = refill.Refill(state)
    if not isinstance(hold, Deferred) and not ending and isinstance(backend, BackendView):
        if new_work or backend.superseded:
            hold = _DRAINING
        elif overflow.is_leaving(job.status):
            hold = overflow.moves_on(backend.placement.name)
        else:
            status, state = _placed(status, state, backend)
            room = backend.room + sum(task.over for task in tasks)
            fill = refill.refill(state, spec, replace(backend, room=room), now, token)
            hold = fill.hold
    actions = {task.attempt.token: task.step.action for task in live if task.step.action}
    for batch in fill.state.batches[len(state.batches) :]:
        actions |= {attempt.token: Action.SUBMIT for attempt in batch.attempts(state.placement).values()}
    wakes = [*(task.step.wake for task in live), *(cohort.due for cohort in fill.state.cohorts)]
    return Decision(
        summary.interim(status, fill.state, live, hold if isinstance(hold, Deferred) else None, now),
        task_actions=actions,
        failures=failures,
        wake=min((wake for wake in wakes if wake and wake > now), default=None),
        wants=fill.wants,
    )


def _too_many_failed(job: BatchJob, state: ArrayState) -> bool:
    most = (job.spec.array or Array()).max_failed
    return most is not None and state.failed.bit_count() > most


def _follow(
    state: ArrayState,
    backend: BackendView | Deferred,
    evidence: Mapping[str, Evidence],
    wish: Wish,
    now: datetime,
) -> tuple[ArrayState, list[Task]]:
    if isinstance(backend, Deferred):
        return state, []
    followed = [follow_batch(batch, state.placement, backend, evidence, wish, now) for batch in state.batches]
    tasks = [task for _, own in followed for task in own]
    # A task that has been found at the backend's new address shows that it is the same site.
    places = (task.attempt.placement for task in tasks if task.attempt.placement.site != state.placement.site)
    batches = [batch for batch, _ in followed if batch.live]
    return state.but(batches=batches, placement=next(places, state.placement)), tasks


def _placed(status: JobStatus, state: ArrayState, backend: BackendView) -> tuple[JobStatus, ArrayState]:
    """With nothing in a scheduler, the array goes where its spec leads."""
    if state.batches:
        return status, state
    left = [place for place in status.folders if place.where != backend.placement.where]
    tasks = (status.tasks or summary.counts(state, None)).but(record=backend.record)
    return (
        status.but(leftovers=left or None, work_dir=backend.work_dir, tasks=tasks),
        state.but(placement=backend.placement),
    )
