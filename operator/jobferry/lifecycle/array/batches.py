"""Follows each task of a batch as an attempt of its own, and updates the batch with the results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.attempt import Attempt, Placement, Privileged
from jobferry.api.status import JobStatus, Phase
from jobferry.api.tasks import Batch
from jobferry.api.token import Token
from jobferry.lifecycle.decision import Action, BackendView
from jobferry.lifecycle.desired_state import DesiredState
from jobferry.lifecycle.evidence import Ambiguous, Evidence, Observation
from jobferry.lifecycle.follow import Step, follow

# A pod's UID begins with this many random hex digits.
_INSTANCE_LENGTH = 8
_NOTHING = Evidence()
_BLANK = JobStatus()


@dataclass(frozen=True)
class Task:
    """Holds one task of a batch, with the step that this reconcile has decided for it."""

    batch: Batch
    """Its batch, as that was before this step."""
    position: int
    index: int
    step: Step
    seen: Observation | None
    ambiguous: bool
    """Its submission may or may not have reached the scheduler."""

    @property
    def attempt(self) -> Attempt:
        assert self.step.status.attempt
        return self.step.status.attempt

    @property
    def over(self) -> bool:
        return self.step.withdrawn or self.step.outcome is not None

    @property
    def native_id(self) -> str | None:
        return self.seen.native_id if self.seen else None


def follow_batch(
    batch: Batch,
    placement: Placement,
    backend: BackendView,
    evidence: Mapping[Token, Evidence],
    desired: DesiredState,
    stale: int,
    now: datetime,
) -> tuple[Batch, list[Task]]:
    """Bring each live task of a batch one step further, and return the updated batch and the tasks.

    A task in `stale` is taken back unless it has started.
    """
    members = range(batch.live.bit_length()) if batch.slots else list(indexes.members(batch.indexes))
    tasks = []
    asked = Privileged(requested=desired.privileged)
    desired = replace(desired, withdraw=desired.withdraw or bool(batch.outdated))
    for position, attempt in batch.attempts(placement).items():
        known = evidence.get(attempt.token, _NOTHING)
        own = standing(batch, position, members[position], attempt).but(privileged=asked)
        wanted = replace(desired, withdraw=True) if stale >> members[position] & 1 else desired
        step = follow(own, backend, known, wanted, now)
        ambiguous = isinstance(known.submit_error, Ambiguous) and not step.status.native_id
        tasks.append(Task(batch, position, members[position], step, known.observation, ambiguous))
    live = [task for task in tasks if not task.over]
    instances = [(task.attempt.instance or "")[:_INSTANCE_LENGTH] for task in live]
    after = batch.but(
        live=indexes.of(task.position for task in live),
        accepted=indexes.of(task.position for task in live if task.step.status.native_id),
        started=indexes.of(task.position for task in live if task.step.status.start_time),
        instances=",".join(instances) if any(instances) else None,
        withdrawing=any(task.attempt.withdrawing for task in live) or None,
        cancelling=any(task.attempt.cancelling for task in live) or None,
    )
    return _with_submission(after, tasks)


def standing(batch: Batch, position: int, index: int, attempt: Attempt) -> JobStatus:
    """Build the status that a task would have if it were a job of its own.

    The native id is a placeholder, since a batch keeps none of the scheduler's ids, to save room.
    """
    accepted, started = (bits >> position & 1 for bits in (batch.accepted, batch.started))
    return _BLANK.but(
        phase=Phase.RUNNING if started else Phase.QUEUED if accepted else Phase.PENDING,
        attempt=attempt,
        native_id=f"of {'allocation' if batch.slots else 'task'} {index}" if accepted else None,
        submit_time=batch.submit_time,
        start_time=batch.submit_time if started else None,
    )


def _with_submission(batch: Batch, tasks: list[Task]) -> tuple[Batch, list[Task]]:
    """Raise the batch's submission number once all its ambiguous tasks are due to be submitted again.

    The tasks share that number, so none of them is submitted again until each has been looked for.
    """
    ambiguous = [task for task in tasks if task.ambiguous and not task.over]
    ripe = [task for task in ambiguous if task.attempt.submission != (batch.submission or 1)]
    if ripe and len(ripe) == len(ambiguous):
        attempt = ripe[0].attempt
        return batch.but(submission=attempt.submission, unexplained_errors=attempt.unexplained_errors), tasks
    return batch, [
        replace(task, step=replace(task.step, action=None))
        if task.ambiguous and task.step.action is Action.SUBMIT
        else task
        for task in tasks
    ]
