"""The lifecycle of a job that is no array: one attempt after another."""

from datetime import datetime

from jobferry.api.attempt import Attempt
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.token import Token
from jobferry.lifecycle import charges, desired_state, edits, keeping, overflow, retries
from jobferry.lifecycle.decision import Action, BackendView, Decision
from jobferry.lifecycle.desired_state import DesiredState
from jobferry.lifecycle.evidence import Evidence, Refused, Retryable
from jobferry.lifecycle.follow import follow
from jobferry.lifecycle.outcome import Outcome
from jobferry.lifecycle.transitions import finished, waiting


def begin(
    job: BatchJob,
    backend: BackendView | Retryable,
    upstream: Refused | Retryable | None,
    now: datetime,
    token: Token,
) -> Decision:
    """Record a new attempt and ask for its submission, or else say why the job waits or fails."""
    status = edits.start_over(job.spec, job.status)
    if isinstance(backend, BackendView):
        status = status.but(backend=backend.placement.name)
    obstacle = desired_state.obstacle(job, backend, None if status.retries else upstream)
    if isinstance(obstacle, Refused):
        return Decision(finished(status, Outcome(obstacle.reason, obstacle.message), now))
    if obstacle is not desired_state.SUSPENDED and status.retry_time and now < status.retry_time:
        message = job.status.message if job.status.reason == Reason.RETRY_BACKOFF else None
        pause = Retryable(Reason.RETRY_BACKOFF, message or "It pauses before its next attempt")
        return Decision(waiting(status, pause), wake=status.retry_time)
    if obstacle:
        return Decision(waiting(status, obstacle))
    assert isinstance(backend, BackendView)
    if not backend.room:
        return Decision(waiting(status, desired_state.no_room(backend)), wants=1)
    attempt = Attempt(
        number=status.attempts[-1].number + 1 if status.attempts else 1,
        token=Token(token),
        placement=backend.placement,
        time_limit=retries.time_limit(job.spec.retry, status.retries, backend),
        memory=retries.memory(job.spec.retry, status.retries, backend),
        cpus=backend.cpus,
        footprint=backend.footprint,
        given_name=backend.given_name,
    )
    status = status.but(
        phase=Phase.PENDING,
        reason=Reason.SUBMITTING,
        message=f"Submitting to {backend.placement.name}",
        attempt=attempt,
        work_dir=backend.work_dir,
        submit_time=now,
        retry_time=None,
        privileged=None,
        secrets_version=status.secrets_version or backend.secrets_version,
    )
    return Decision(status, Action.SUBMIT)


def advance(job: BatchJob, backend: BackendView, evidence: Evidence, now: datetime) -> Decision:
    """Bring a job's live attempt one step further. If it has ended, finish the job or have it run again."""
    spec = job.spec
    step = follow(job.status, backend, evidence, DesiredState.of(job), now)
    if step.withdrawn:
        return _again(job, step.status, _why_withdrawn(job, backend, step.status))
    if not step.outcome:
        return Decision(step.status, step.action, wake=step.wake)

    status, said = finished(step.status, step.outcome, now, evidence.observation), step.outcome.message
    assert status.attempt
    start = step.status.start_time
    ended = charges.Ended(
        status.attempt, evidence.observation, (now - start).total_seconds() if start else None
    )
    status = charges.with_charge(status, [ended], now, has_ledger=backend.has_ledger)
    if keeping.leaves_outputs(spec, status, evidence.observation):
        status = keeping.with_delivery(status, whole=False)
    elif status.phase is Phase.SUCCEEDED:
        status = keeping.with_delivery(status, whole=True)
    if job.metadata.deletion_timestamp or spec.cancel:
        return Decision(status)
    # The result of an old spec must never show as that of the current one.
    if edits.work_changed(spec, status) or (
        status.phase is Phase.FAILED and not step.outcome.final and edits.request_changed(spec, status)
    ):
        why = f"{said}. {edits.what_changed(status)} since, so it runs again"
        return _again(job, status, Retryable(Reason.SUBMITTING, why))
    retry = retries.granted(spec.retry, status.retries, step.outcome)
    if retry is None or (status.attempt and status.attempt.cancelling):
        return Decision(edits.with_settings(spec, status))
    pausing = waiting(
        edits.start_over(spec, status), Retryable(Reason.RETRY_BACKOFF, f"{said}. {retry.note}")
    )
    return Decision(pausing.but(retries=retry.counts, retry_time=now + retry.pause, backend=status.backend))


def _why_withdrawn(job: BatchJob, backend: BackendView, status: JobStatus) -> Retryable:
    """Return the reason that a job shows after its attempt was taken out of the queue."""
    if job.spec.suspend:
        return desired_state.SUSPENDED
    if overflow.is_leaving(status):
        return overflow.moves_on(backend.placement.name)
    if backend.awaits_input and isinstance(backend.obstacle, Retryable):
        return backend.obstacle
    if status.attempt and status.attempt.withdrawing:
        return Retryable(Reason.SUBMITTING, f"{edits.what_changed(status)}, and the job had not started")
    if status.attempt and status.attempt.adopted:
        return Retryable(Reason.SUBMITTING, "The attempt that it has adopted never started")
    return Retryable(
        Reason.SUBMITTING, f"The {backend.noun} was removed before the operator had let it start"
    )


def _again(job: BatchJob, status: JobStatus, why: Retryable) -> Decision:
    """Send the job back to waiting for a new attempt, with `why` as its reason."""
    return Decision(waiting(edits.start_over(job.spec, status), why).but(backend=status.backend))
