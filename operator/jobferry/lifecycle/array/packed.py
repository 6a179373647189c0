"""Follows batches of packed tasks, and the allocations that run them.

Successes are counted as sets, since there can be thousands in one step. Only a failure becomes a `Task`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.status import Reason
from jobferry.api.tasks import ArrayState, Batch
from jobferry.api.token import Token
from jobferry.lifecycle.array.batches import Task, follow_batch, standing
from jobferry.lifecycle.decision import Action, BackendView
from jobferry.lifecycle.desired_state import DesiredState
from jobferry.lifecycle.evidence import (
    Ambiguous,
    Claim,
    Evidence,
    Found,
    Observation,
    PackNews,
    Retryable,
    Stage,
    TaskEnd,
)
from jobferry.lifecycle.follow import Step
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE, Outcome, conclude

# Each takes a while to describe, so the others stay live until the next step.
_FAILURES_PER_STEP = 2000
_KILLED = 137
_NOTHING = Evidence()
_AS_A_TASKS_END = {
    Reason.DEADLINE_EXCEEDED: Reason.PREEMPTED,
    **{one: one for one in (Reason.PREEMPTED, Reason.NODE_LOST, Reason.CANCELLED, Reason.OOM_KILLED)},
}


@dataclass
class PackStep:
    """Holds what one reconcile has found and decided for an array's packed batches and allocations."""

    batches: dict[Token, Batch] = field(default_factory=dict)
    allocations: list[Task] = field(default_factory=list)
    failed: list[Task] = field(default_factory=list)
    succeeded: int = 0
    returned: list[tuple[Batch, int]] = field(default_factory=list)
    """The indexes of each batch that need another turn, since they never started."""
    actions: dict[Token, Action] = field(default_factory=dict)
    bereaved: set[str] = field(default_factory=set)
    """The allocations that have ended under running tasks."""
    wait: Retryable | None = None
    """Why a batch cannot be written to the site."""


def follow_packed(
    state: ArrayState,
    backend: BackendView,
    evidence: Mapping[Token, Evidence],
    desired: DesiredState,
    now: datetime,
) -> PackStep:
    """Bring the allocations and the packed batches one step further."""
    step, packed = PackStep(), [batch for batch in state.batches if batch.is_packed]
    if not (packed or state.allocations):
        return step
    if state.halted or backend.superseded:
        desired = replace(desired, withdraw=True)
    news = {batch.token: _news_of(evidence.get(batch.token, _NOTHING)) for batch in packed}
    awaited = [news[batch.token] for batch in packed if batch.accepted or news[batch.token]]
    wanted = {batch.pack for batch in packed if batch.live & ~batch.started}
    too_wide, overdue = _too_wide(state, backend), _overdue(state, backend)
    for batch in state.allocations:
        known = {
            attempt.token: _until_settled(attempt.token, evidence.get(attempt.token, _NOTHING), awaited)
            for attempt in batch.attempts(state.placement).values()
        }
        # One that is queued keeps its place while further tasks may come.
        is_needed = batch.pack in wanted or (not wanted and bool(state.untried or state.cohorts))
        gives_way = batch.pack in too_wide or overdue not in (None, batch.pack)
        own = desired if is_needed and not gives_way else replace(desired, withdraw=True)
        step.batches[batch.token], tasks = follow_batch(batch, state.placement, backend, known, own, 0, now)
        step.allocations += tasks
    for batch in packed:
        known_of_batch, found = evidence.get(batch.token, _NOTHING), news[batch.token]
        # That another site lacks the batch says nothing about it.
        if state.placement.site != backend.placement.site and (not found or found.is_bare):
            continue
        after = _counted(batch, state, known_of_batch, backend, step) if found else batch
        if known_of_batch.observation and known_of_batch.observation.native_id:
            after = after.but(accepted=after.live)
        own = replace(desired, withdraw=True) if batch.pack in too_wide else desired
        step.batches[batch.token] = _with_action(after, state, known_of_batch, backend, own, step)
    return step


def next_in_line(state: ArrayState) -> Batch | None:
    """Return a batch of the queue that gets allocations first. Tasks that a retry has made larger go last."""
    waiting = (
        one
        for one in state.batches
        if one.is_packed and one.live & ~one.started and not (one.withdrawing or one.outdated)
    )
    return min(waiting, key=lambda one: sum(one.retries or ()), default=None)


def _overdue(state: ArrayState, backend: BackendView) -> str | None:
    """Return the queue that is next in line, if allocations for larger retries hold all of the places."""
    first, packing = next_in_line(state), backend.packing
    if not (first and packing) or state.places < packing.allocations:
        return None
    return None if any(one.pack == first.pack for one in state.allocations) else first.pack


def _too_wide(state: ArrayState, backend: BackendView) -> set[str | None]:
    """Return the queues whose allocations would run more tasks at once than an edit now allows."""
    if not (packing := backend.packing):
        return set()
    counts = Counter(one.pack for one in state.allocations for _ in indexes.members(one.live))
    return {
        one.pack
        for one in state.allocations
        if (one.slots or 0) > packing.slots or counts[one.pack] > packing.allocations
    }


def _news_of(known: Evidence) -> PackNews | None:
    return known.observation.pack if known.observation else None


def _until_settled(token: Token, known: Evidence, awaited: list[PackNews | None]) -> Evidence:
    """Hide the end of an allocation that has run, until it is known which tasks it had started."""
    seen = known.observation
    if not (seen and seen.claim is Claim.HELD and seen.stage in (Stage.ENDED, Stage.ABSENT)):
        return known
    if all(news and token in news.settled for news in awaited):
        return known
    return replace(known, observation=replace(seen, stage=Stage.ENDING))


def _counted(batch: Batch, state: ArrayState, known: Evidence, backend: BackendView, step: PackStep) -> Batch:
    """Enter the tasks of a batch that are over in `step`, and return the batch without them."""
    news = _news_of(known)
    assert news
    allocations = {str(task.attempt.token): task for task in step.allocations}
    members, shared = [*indexes.members(batch.indexes)], batch.shared_attempt(state.placement)
    live = batch.live & ~news.succeeded
    step.succeeded |= batch.indexes_at(batch.live & news.succeeded)

    def is_over(owner: str) -> bool:
        return owner in news.settled and (owner not in allocations or allocations[owner].over)

    def fail(position: int, owner: str, end: TaskEnd | None = None, outcome: Outcome | None = None) -> None:
        nonlocal live
        attempt, host = shared.but(token=batch.token.task(position)), allocations.get(owner)
        seen = _as_observation(host, end)
        if end and not end.is_interrupted:
            steady = Evidence(observation=seen, listings=2)
            outcome = conclude(attempt, steady, subject=_subject(backend, seen), delay=0)
        elif not outcome:
            outcome = _with_its_allocation(host, seen)
            step.bereaved.add(owner)
        status = standing(batch.but(started=1 << position), position, members[position], attempt)
        step.failed.append(
            Task(batch, position, members[position], Step(status, outcome=outcome), seen, False)
        )
        live &= ~(1 << position)

    for position in indexes.members(live & news.failed):
        end = news.ends[position]
        if is_over(end.allocation) if end.is_interrupted else len(step.failed) < _FAILURES_PER_STEP:
            fail(position, end.allocation, end)
    for owner, positions in news.started.items():
        for position in indexes.members(live & positions if is_over(owner) else 0):
            fail(position, owner)
    started = news.failed | sum(news.started.values())
    if news.is_bare and (batch.accepted or (batch.adopted and news.is_swept)):
        gone = Outcome(Reason.LOST, "Its folder has been removed, so nothing tells whether it ran")
        for position in indexes.members(live if known.absent_for(backend.accounting_delay) else 0):
            fail(position, "", outcome=gone)
    elif returned := live & news.returned & ~started & ~batch.started:
        if (refusal := batch.refusal) and not (batch.cancelling or batch.outdated):
            for position in indexes.members(returned):
                fail(position, "", outcome=Outcome(Reason(refusal.reason), refusal.message))
        else:
            step.returned.append((batch, batch.indexes_at(returned)))
            live &= ~returned
    return batch.but(live=live, accepted=batch.accepted & live, started=(batch.started | started) & live)


def _subject(backend: BackendView, seen: Observation) -> str:
    return f"The task in {backend.noun} {seen.native_id}" if seen.native_id else "The task"


def _as_observation(host: Task | None, end: TaskEnd | None) -> Observation:
    """Describe a packed task's end as a scheduler would that of a job."""
    record, verdict = end.read() if end else (None, None)
    states = {
        Reason.DEADLINE_EXCEEDED: "it reached its time limit",
        Reason.OOM_KILLED: "it ran out of memory"
        if record and record.exit_code == _KILLED
        else "it ran out of memory, or another task in its allocation did",
    }
    return Observation(
        stage=Stage.ENDED,
        native_id=host.native_id if host else None,
        native_state=states[verdict]
        if verdict
        else "it failed"
        if record and record.exit_code
        else "it exited",
        reason=verdict,
        node=host.seen.node if host and host.seen else "",
        claim=Claim.HELD,
        record=record,
    )


def _with_its_allocation(host: Task | None, seen: Observation) -> Outcome:
    """Return the outcome of a task that had started in an allocation when that ended."""
    end, record = host.step.outcome if host else None, seen.record
    if not end:
        return Outcome(
            Reason.LOST, "It had started in an allocation that is gone, and has no record of its end"
        )
    code, signal = (record.exit_code, record.signal) if record else (0, None)
    message = f"It had started in an allocation that has ended. {end.message}"
    if end.reason is Reason.DEADLINE_EXCEEDED:
        message += ". Raise spec.array.pack.timeLimit, or set spec.timeLimit so that no task starts too late"
    return Outcome(_AS_A_TASKS_END.get(end.reason, Reason.LOST), message, code or UNKNOWN_EXIT_CODE, signal)


def _with_action(
    batch: Batch,
    state: ArrayState,
    known: Evidence,
    backend: BackendView,
    desired: DesiredState,
    step: PackStep,
) -> Batch:
    """Choose what to do with a packed batch, and mark it so. It is taken back whole, or not at all."""
    news, error = _news_of(known), known.submit_error
    is_outdated = batch.outdated or state.stale & batch.indexes_at(batch.live & ~batch.started)
    # An adopted batch that the site does not show may have been taken back, and only a seal settles that.
    is_doubtful = not batch.accepted and (backend.awaits_input or (batch.adopted and news))
    is_unplannable = not batch.accepted and backend.obstacle and not isinstance(backend.obstacle, Retryable)
    action: Action | None
    if desired.cancel or batch.cancelling:
        batch, action = batch.but(cancelling=True), Action.CANCEL
    elif batch.withdrawing or desired.withdraw or is_outdated or is_doubtful or is_unplannable:
        batch, action = batch.but(withdrawing=True), None if news and news.is_sealed else Action.WITHDRAW
    elif batch.accepted or batch.adopted or backend.obstacle or isinstance(error, Found):
        action = None
    elif isinstance(error, Ambiguous):
        # Publishing a batch twice does no harm, so one look that does not find it is enough.
        batch, action = (
            (batch.but(submission=(batch.submission or 1) + 1), Action.SUBMIT) if news else (batch, None)
        )
    else:
        action, step.wait = Action.SUBMIT, error if isinstance(error, Retryable) else step.wait
    if action and batch.live:
        step.actions[batch.token] = action
    return batch
