"""The lifecycle of an array: count what has ended, and record further batches while there is room."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.campaign import Array
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Reason
from jobferry.api.tasks import ArrayState, Failure
from jobferry.api.token import Token
from jobferry.lifecycle import charges, desired_state, edits, keeping, overflow
from jobferry.lifecycle.array import allocations, refill, resets, summary, tally
from jobferry.lifecycle.array.batches import Task, follow_batch
from jobferry.lifecycle.array.packed import PackStep, follow_packed
from jobferry.lifecycle.decision import Action, BackendView, Decision, TaskView
from jobferry.lifecycle.desired_state import DesiredState
from jobferry.lifecycle.evidence import Evidence, Refused, Retryable
from jobferry.lifecycle.follow import LOOKING
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE, Outcome
from jobferry.lifecycle.transitions import finished, waiting


def advance(
    job: BatchJob,
    backend: BackendView | Retryable,
    evidence: Mapping[Token, Evidence],
    upstream: Refused | Retryable | None,
    view: TaskView,
    now: datetime,
    token: Token,
) -> Decision:
    """Work out an array's next status and its tasks' actions, and set the array up if it is new."""
    status, state = job.status, job.status.array
    if isinstance(backend, BackendView):
        status = status.but(backend=backend.placement.name)
    if state is None or not (state.cursor or state.batches):
        obstacle = desired_state.obstacle(job, backend, upstream)
        if isinstance(obstacle, Refused):
            return Decision(finished(status, Outcome(obstacle.reason, obstacle.message), now))
        if obstacle:
            return Decision(waiting(status, obstacle))
    if state is None:
        assert isinstance(backend, BackendView)
        if not backend.room:
            return Decision(waiting(status, desired_state.no_room(backend)), wants=1)
        everything = indexes.below(backend.task_count)
        state = ArrayState(
            total=backend.task_count,
            id=token,
            key=job.key_column,
            source=resets.source_of(job.spec) if job.key_column else None,
            rerun=resets.rerun_of(job.spec),
            rows=backend.rows,
            numbers=backend.numbers,
            from_script=backend.array_from_script or None,
            placement=backend.placement,
            remaining=everything,
        )
        status = status.but(upstreams=[*view.upstreams] or None)
    return _advance(job.but(status=status), state, backend, evidence, view, now, token)


def _advance(
    job: BatchJob,
    state: ArrayState,
    backend: BackendView | Retryable,
    evidence: Mapping[Token, Evidence],
    view: TaskView,
    now: datetime,
    token: Token,
) -> Decision:
    """Follow the live tasks, count those that have ended, and then finish the array or add batches."""
    spec, desired = job.spec, DesiredState.of(job)
    if edits.request_changed(spec, job.status):
        outdated = [batch.but(outdated=True) for batch in state.batches]
        state = state.but(batches=outdated, cursor=0, cohorts=[], failure=None, halted=None, setbacks=None)
    if not edits.leaves_simulation(spec, job.status):
        job = job.but(status=edits.with_settings(spec, job.status))
    hold = desired_state.obstacle(job, backend, None)
    if isinstance(hold, Refused) and (hold is desired_state.CANCELLED or not state.halted):
        state = state.but(
            halted=Failure(reason=hold.reason, message=hold.message, exit_code=UNKNOWN_EXIT_CODE)
        )
    too_many_failed = _too_many_failed(job, state)
    desired = replace(desired, withdraw=desired.withdraw or too_many_failed)

    state, plain, packed = _follow(state, backend, evidence, desired, now)
    state = tally.count_packed(state, packed.succeeded, packed.returned)
    ended_tasks = [*(task for task in plain if task.over), *packed.failed]
    state, failures = tally.count(state, ended_tasks, spec.retry, view, now)
    state = allocations.with_setbacks(state, packed, spec.retry, now)
    # From here on, the tasks are what the scheduler sees.
    tasks = [*plain, *packed.allocations]
    over = [task for task in tasks if task.over]
    status = tally.with_usage(tally.with_history(job.status, failures), over)
    costs = [charges.Ended(task.attempt, task.seen) for task in over if task.step.outcome]
    status = charges.with_charge(
        status, costs, now, has_ledger=isinstance(backend, BackendView) and backend.has_ledger
    )
    if not state.remaining:
        status = keeping.with_delivery(status, whole=True)
    elif any(_leaves_outputs(job, task) for task in ended_tasks):
        status = keeping.with_delivery(status, whole=False)
    live = [task for task in tasks if not task.over]
    status, ended = summary.with_adopted_times(status, tasks, now)
    new_work = edits.work_changed(spec, status)
    stopped = spec.cancel or job.metadata.deletion_timestamp
    ending = bool(state.halted or stopped) or _too_many_failed(job, state)

    if not state.batches and new_work and not stopped:
        again = Retryable(Reason.SUBMITTING, f"{edits.what_changed(status)}, so a new run follows")
        return Decision(waiting(edits.start_over(spec, status.but(array=state)), again), failures=failures)
    if not state.batches and (stopped or _may_finish(state, view, ending=ending)):
        return Decision(summary.final(status, state, view, ended), failures=failures)

    fill = refill.Refill(state)
    if not isinstance(hold, Retryable) and (not view.is_current or (ending and state.stale)):
        hold = view.wait
    elif not isinstance(hold, Retryable) and not ending and isinstance(backend, BackendView):
        if new_work or backend.superseded:
            why = f"{edits.what_changed(status)}, so the rest waits for the running tasks"
            hold = Retryable(Reason.SUBMITTING, why)
        elif overflow.is_leaving(job.status):
            hold = overflow.moves_on(backend.placement.name)
        elif any(batch.adopted and batch.live & ~batch.accepted for batch in state.batches):
            # A submission would make a purged folder look whole, and its tasks as if they had never started.
            hold = LOOKING
        else:
            status, state = _placed(status, state, backend, view)
            room = backend.room + len(over)
            fill = refill.refill(state, spec, replace(backend, room=room), view, now, token)
            fill = allocations.topped_up(fill, backend, room, now, token)
            hold = fill.hold or packed.wait
    actions: dict[Token, Action] = {task.attempt.token: task.step.action for task in live if task.step.action}
    actions |= packed.actions
    for batch in fill.state.batches[len(state.batches) :]:
        actions |= {attempt.token: Action.SUBMIT for attempt in batch.attempts(state.placement).values()}
    wakes = [*(task.step.wake for task in live), *(cohort.due for cohort in fill.state.cohorts)]
    wakes.append(state.setbacks.until if state.setbacks else None)
    return Decision(
        summary.interim(status, fill.state, live, hold if isinstance(hold, Retryable) else None, view, now),
        task_actions=actions,
        failures=failures,
        wake=min((wake for wake in wakes if wake and wake > now), default=None),
        wants=fill.wants,
    )


def _may_finish(state: ArrayState, view: TaskView, *, ending: bool) -> bool:
    """True if an array with no live task is done. `ending` says that no further task may start."""
    # Other jobs would read the folders that are yet to be set aside, or take old rows for a success.
    if state.stale or not (view.is_current or state.remaining):
        return False
    return ending or (view.is_current and not (state.untried or state.cohorts))


def _leaves_outputs(job: BatchJob, task: Task) -> bool:
    outcome = task.step.outcome
    return bool(
        outcome and keeping.leaves_outputs(job.spec, task.step.status.but(reason=outcome.reason), task.seen)
    )


def _too_many_failed(job: BatchJob, state: ArrayState) -> bool:
    most = (job.spec.array or Array()).max_failed
    return most is not None and (state.failed & ~state.unmet).bit_count() > most


def _follow(
    state: ArrayState,
    backend: BackendView | Retryable,
    evidence: Mapping[Token, Evidence],
    desired: DesiredState,
    now: datetime,
) -> tuple[ArrayState, list[Task], PackStep]:
    """Bring the tasks of every batch one step further, and drop the batches that have no live task left."""
    if isinstance(backend, Retryable):
        return state, [], PackStep()
    followed = [
        follow_batch(batch, state.placement, backend, evidence, desired, state.stale, now)
        for batch in state.batches
        if not batch.pack
    ]
    tasks = [task for _, own in followed for task in own]
    packed = follow_packed(state, backend, evidence, desired, now)
    after = {batch.token: batch for batch, _ in followed} | packed.batches
    # A task that has been found at the backend's new address shows that it is the same site.
    found = (task.attempt.placement for task in (*tasks, *packed.allocations))
    places = (place for place in found if place.site != state.placement.site)
    batches = [batch for old in state.batches if (batch := after.get(old.token, old)).live]
    return state.but(batches=batches, placement=next(places, state.placement)), tasks, packed


def _placed(
    status: JobStatus, state: ArrayState, backend: BackendView, view: TaskView
) -> tuple[JobStatus, ArrayState]:
    """Move an array that has nothing in a scheduler to the backend that its spec now leads to.

    A folder that it leaves behind is noted for later removal.
    """
    if state.batches:
        return status, state
    left = [place for place in status.folders if place.where != backend.placement.where]
    tasks = (status.tasks or summary.counts(state, None, view)).but(record=backend.record)
    scattered = state.succeeded and _is_new_place(status, state, backend)
    status = status.but(secrets_version=status.secrets_version or backend.secrets_version)
    return (
        status.but(leftovers=left or None, work_dir=backend.work_dir, tasks=tasks),
        state.but(placement=backend.placement, scattered=state.scattered or scattered or None),
    )


def _is_new_place(status: JobStatus, state: ArrayState, backend: BackendView) -> bool:
    """True if the tasks to come get another working folder than those before them."""
    place = backend.placement
    if place.folder and (backend.work_dir or "").startswith(f"{place.folder}/"):
        return place.folder not in {old.folder for old in status.folders if old.site == place.site}
    return place.site != state.placement.site
