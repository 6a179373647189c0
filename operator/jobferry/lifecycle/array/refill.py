"""Chooses the tasks of an array that are submitted next, and records them as batches."""

import base64
import hashlib
import math
from dataclasses import dataclass
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.job import JobSpec
from jobferry.api.status import Reason
from jobferry.api.tasks import ArrayState, Batch, Cohort
from jobferry.api.token import Token
from jobferry.lifecycle import desired_state, edits, retries
from jobferry.lifecycle.decision import BackendView, TaskView
from jobferry.lifecycle.evidence import Retryable

LARGEST_BATCH = 1000
# These bound the size of the status. So does waiting until a tenth of the places are free.
MOST_BATCHES = 64
# Tasks that follow those of another array become ready a few at a time, and each few are a batch.
_MOST_SMALL_BATCHES = 500
# A packed batch stays until its slowest task has ended.
_MOST_PACKED_BATCHES = 256
# So many packed tasks are on the site at once, and keep the workers busy while the operator is away.
_PACKED_WINDOW = 64 * LARGEST_BATCH
_MOST_WAITING = 2000
_SMALLEST_SHARE = 0.1


@dataclass(frozen=True)
class Refill:
    """Holds an array's state with any new batches, and says what keeps further tasks waiting."""

    state: ArrayState
    wants: int = 0
    """How many tasks wait for room on the backend."""
    hold: Retryable | None = None
    """Why no task was added, if the status should say so."""


def refill(
    state: ArrayState, spec: JobSpec, backend: BackendView, view: TaskView, now: datetime, token: Token
) -> Refill:
    """Add batches of waiting tasks, as far as the array's parallelism and the backend's room allow.

    Tasks that are tried again go before those that have had no turn.
    """
    parallelism = (spec.array and spec.array.parallelism) or backend.parallelism
    window = min(parallelism or backend.max_jobs, backend.max_jobs)
    most_batches = _MOST_SMALL_BATCHES if spec.per_task else MOST_BATCHES
    room = backend.room
    if backend.packing:
        window, room, most_batches = _PACKED_WINDOW, _PACKED_WINDOW, max(most_batches, _MOST_PACKED_BATCHES)
    # Allocations are batches too, and do not count.
    most_batches += len(state.allocations)
    may_start = view.ready & ~state.stale
    ready = _merged([cohort for cohort in state.cohorts if cohort.due is None or cohort.due <= now])
    pausing = [cohort for cohort in state.cohorts if cohort.due and cohort.due > now]
    untried = state.untried & may_start if state.waiting.bit_count() < _MOST_WAITING else 0
    candidates = sum((cohort.indexes & may_start).bit_count() for cohort in ready) + untried.bit_count()
    if not candidates:
        pause = Retryable(Reason.RETRY_BACKOFF, "Tasks pause before their next attempt")
        return Refill(state, hold=pause if pausing else view.wait)
    worthwhile = min(candidates, math.ceil(window * _SMALLEST_SHARE))
    wanted = min(candidates, window - state.live_count)
    if wanted < worthwhile or len(state.batches) >= most_batches:
        return Refill(state)
    # With nothing in the scheduler, an array takes what it can get.
    if room < (worthwhile if state.batches else 1):
        return Refill(state, wanted, desired_state.no_room(backend))

    batches, left, cursor, rest = [*state.batches], min(wanted, room), state.cursor, []
    for cohort in [*ready, Cohort(indexes=untried)]:
        waiting = cohort.indexes & may_start
        while waiting and left and len(batches) < most_batches:
            chosen = indexes.lowest(waiting, min(left, LARGEST_BATCH))
            batch = Batch(
                token=derived(token, len(batches)),
                indexes=chosen,
                live=indexes.below(chosen.bit_count()),
                retries=cohort.retries or None,
                submit_time=now,
                time_limit=retries.time_limit(spec.retry, cohort.retries, backend),
                memory=retries.memory(spec.retry, cohort.retries, backend),
                cpus=backend.cpus,
                footprint=None if backend.packing else backend.footprint,
                given_name=backend.given_name,
            )
            if backend.packing:
                batch = batch.but(pack=_queue_name(state, spec, batch))
            batches.append(batch)
            waiting, left, cursor = (
                waiting & ~chosen,
                left - chosen.bit_count(),
                max(cursor, chosen.bit_length()),
            )
        rest.append(cohort.but(indexes=waiting | cohort.indexes & ~may_start))
    cohorts = [*pausing, *(cohort for cohort in rest[:-1] if cohort.indexes)]
    after = state.but(
        batches=batches, cohorts=cohorts, cursor=cursor, packed=state.packed or bool(backend.packing) or None
    )
    passed_over = (state.untried | state.unmet) & indexes.below(cursor)
    skipped = passed_over & ~after.live
    return Refill(after.but(skipped=skipped), max(0, wanted - room))


def _merged(cohorts: list[Cohort]) -> list[Cohort]:
    """Merge the cohorts that have the same retry counts, so that their tasks can share a batch."""
    kinds: dict[tuple[int, ...], int] = {}
    for cohort in cohorts:
        kinds[tuple(cohort.retries)] = kinds.get(tuple(cohort.retries), 0) | cohort.indexes
    return [Cohort(indexes=members, retries=list(counts)) for counts, members in kinds.items()]


def _queue_name(state: ArrayState, spec: JobSpec, batch: Batch) -> str:
    """Name the queue of the packed tasks that ask for the same, and so can share allocations."""
    request, parallelism = edits.values_of(spec, edits.REQUEST_FIELDS), spec.array and spec.array.parallelism
    return edits.digest([state.id, request, parallelism, batch.memory, batch.time_limit])[:10]


def derived(token: Token, number: int) -> Token:
    """Derive a batch's token from the reconcile's one new token and the batch's number."""
    return Token(
        "jf" + base64.b32encode(hashlib.sha256(f"{token} {number}".encode()).digest()).decode().lower()[:12]
    )
