"""Decides how many allocations a packed array has, and when it gives up on them."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from jobferry.api import indexes, units
from jobferry.api.attempt import Footprint
from jobferry.api.campaign import RetryRule
from jobferry.api.status import Reason
from jobferry.api.tasks import ArrayState, Batch, Failure, Setbacks
from jobferry.api.token import Token
from jobferry.lifecycle import desired_state
from jobferry.lifecycle.array.batches import Task
from jobferry.lifecycle.array.packed import PackStep, next_in_line
from jobferry.lifecycle.array.refill import Refill, derived
from jobferry.lifecycle.conditions import one_line
from jobferry.lifecycle.decision import PACK_MARGIN, BackendView
from jobferry.lifecycle.evidence import Retryable
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 600
_IDLE_ENDS = 3
# A worker that stays for less than this, in seconds, has not used up its allocation's time.
_BRIEF = 30
# Another allocation would fare the same.
_LASTING = (Reason.REJECTED, Reason.UNSUPPORTED, Reason.PRIVILEGED_DENIED, Reason.QUEUE_TIMEOUT)
_PAUSING = Retryable(Reason.RETRY_BACKOFF, "An allocation has failed, so the next follows after a pause")


def topped_up(fill: Refill, backend: BackendView, room: int, now: datetime, token: Token) -> Refill:
    """Add allocations for the packed tasks that wait, as far as the array's limit and the room allow."""
    state, packing, sample = fill.state, backend.packing, next_in_line(fill.state)
    if not (packing and sample):
        return fill
    slots = packing.slots
    if sample.memory and backend.memory:
        slots = max(1, min(slots, slots * units.mebibytes(backend.memory) // units.mebibytes(sample.memory)))
    tasks = sum(one.live.bit_count() for one in _open(state) if one.pack == sample.pack)
    places = sum(
        (one.slots or 0) * one.live.bit_count() for one in state.allocations if one.pack == sample.pack
    )
    wanted = min(math.ceil((tasks - places) / slots), packing.allocations - state.places)
    if wanted <= 0:
        return fill
    if state.setbacks and state.setbacks.until and now < state.setbacks.until:
        return Refill(state, hold=_PAUSING)
    if room <= 0:
        return Refill(state, wanted, desired_state.no_room(backend))
    gpus = backend.footprint.gpus if backend.footprint else None
    batch = Batch(
        token=derived(token, len(state.batches)),
        indexes=0,
        live=indexes.below(min(wanted, room)),
        submit_time=now,
        time_limit=max(packing.time_limit, (sample.time_limit or 0) + PACK_MARGIN),
        memory=sample.memory and units.format_mebibytes(units.mebibytes(sample.memory) * slots),
        cpus=(backend.cpus or 1) * slots,
        footprint=Footprint(gpus=gpus * slots) if gpus else None,
        given_name=backend.given_name,
        pack=sample.pack,
        slots=slots,
    )
    return Refill(state.but(batches=[*state.batches, batch]), max(0, wanted - room), fill.hold)


def with_setbacks(state: ArrayState, step: PackStep, rules: Sequence[RetryRule], now: datetime) -> ArrayState:
    """Pause after an allocation that has failed, and halt an array whose allocations start no task."""
    ended = [one for one in step.allocations if one.step.outcome and not one.attempt.cancelling]
    state, ended = _without_refused_retries(state, ended)
    is_active = bool(step.succeeded or step.failed or any(one.started for one in state.task_batches))
    before = state.setbacks or Setbacks()
    idle, failed, until = 0 if is_active else before.idle, before.failed, before.until
    waiting = {one.pack for one in _open(state) if one.live & ~one.started}
    too_soon = [one for one in ended if one.batch.pack in waiting]
    faulty = [one for one in ended if _is_faulty(one)]
    fruitless = [
        one for one in (*faulty, *filter(_is_brief, too_soon)) if one.attempt.token not in step.bereaved
    ]
    if fruitless:
        failed += 1
    elif ended:
        failed, until = 0, None
    if faulty or fruitless:
        until = now + timedelta(seconds=min(_FIRST_PAUSE * 2 ** min(failed, 10), _LONGEST_PAUSE))
    if too_soon and not is_active and not any(one.started for one in state.allocations):
        idle += 1
        state = state.but(halted=state.halted or _halt(too_soon[-1], idle, rules))
    after = Setbacks(idle=idle, failed=failed, until=until if until and until > now else None)
    return state.but(setbacks=None if after == Setbacks() else after)


def _open(state: ArrayState) -> list[Batch]:
    """Return the packed batches that allocations may take tasks from."""
    return [one for one in state.batches if one.is_packed and not (one.withdrawing or one.outdated)]


def _without_refused_retries(state: ArrayState, ended: Sequence[Task]) -> tuple[ArrayState, list[Task]]:
    """Take back the retries whose allocation is not to be had, and return the other allocations.

    A retry asks for more than the other tasks, so its refusal is its own.
    """
    served = {one.pack for one in state.allocations if one.started}
    served |= {one.pack for one in _open(state) if not one.retries}
    refusals, others = {}, []
    for one in ended:
        outcome = one.step.outcome
        if outcome and outcome.reason in _LASTING and one.batch.pack not in served:
            message = one_line(outcome.message)
            refusals[one.batch.pack] = Failure(
                reason=outcome.reason, message=message, exit_code=UNKNOWN_EXIT_CODE
            )
        else:
            others.append(one)
    refused = {
        one.token: one.but(withdrawing=True, refusal=refusals[one.pack])
        for one in _open(state)
        if one.pack in refusals
    }
    return state.but(batches=[refused.get(one.token, one) for one in state.batches]), others


def _is_faulty(allocation: Task) -> bool:
    """False if its worker has ended by itself, or the scheduler has taken the place back."""
    outcome, record = allocation.step.outcome, allocation.seen and allocation.seen.record
    assert outcome
    is_clean = record and record.exit_code == 0
    return not (is_clean or outcome.reason in (Reason.PREEMPTED, Reason.DEADLINE_EXCEEDED))


def _is_brief(allocation: Task) -> bool:
    record = allocation.seen.record if allocation.seen else None
    if not (record and record.started and record.finished):
        return True
    return (record.finished - record.started).total_seconds() < _BRIEF


def _halt(allocation: Task, idle: int, rules: Sequence[RetryRule]) -> Failure | None:
    """Return why no further allocation follows this one, or None if one may."""
    outcome = allocation.step.outcome
    assert outcome
    named = (rule.limit + 1 for rule in rules if outcome.reason in rule.reasons)
    if idle < max([1 if outcome.reason in _LASTING else _IDLE_ENDS, *named]):
        return None
    start = f"{idle} allocations in a row" if idle > 1 else "Its allocation"
    return Failure(
        reason=Reason.START_ERROR if outcome.reason is Reason.COMPLETED else outcome.reason,
        message=one_line(f"{start} started no task. {outcome.message}"),
        exit_code=outcome.exit_code or UNKNOWN_EXIT_CODE,
        signal=outcome.signal,
    )
