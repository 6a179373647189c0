"""The lifecycle of a job that is no array: one attempt after another."""

from datetime import datetime

from jobferry.api.attempt import Attempt
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.lifecycle import edits, overflow, retries, wishes
from jobferry.lifecycle.decision import Action, BackendView, Decision
from jobferry.lifecycle.evidence import Deferred, Evidence, Refused
from jobferry.lifecycle.follow import follow
from jobferry.lifecycle.outcome import Outcome
from jobferry.lifecycle.transitions import finished, waiting
from jobferry.lifecycle.wishes import Wish


def begin(
    job: BatchJob,
    backend: BackendView | Deferred,
    upstream: Refused | Deferred | None,
    now: datetime,
    token: str,
) -> Decision:
    status = edits.start_over(job.spec, job.status)
    if isinstance(backend, BackendView):
        status = status.but(backend=backend.placement.name)
    obstacle = wishes.obstacle(job, backend, None if status.retries else upstream)
    if isinstance(obstacle, Refused):
        return Decision(finished(status, Outcome(obstacle.reason, obstacle.message), now))
    if obstacle is not wishes.SUSPENDED and status.retry_time and now < status.retry_time:
        message = job.status.message if job.status.reason == Reason.RETRY_BACKOFF else None
        pause = Deferred(Reason.RETRY_BACKOFF, message or "It pauses before its next attempt")
        return Decision(waiting(status, pause), wake=status.retry_time)
    if obstacle:
        return Decision(waiting(status, obstacle))
    assert isinstance(backend, BackendView)
    if not backend.room:
        return Decision(waiting(status, wishes.no_room(backend)), wants=1)
    attempt = Attempt(
        number=status.attempts[-1].number + 1 if status.attempts else 1,
        token=token,
        placement=backend.placement,
        time_limit=retries.time_limit(job.spec.retry, status.retries, backend),
        memory=retries.memory(job.spec.retry, status.retries, backend),
    )
    status = status.but(
        phase=Phase.PENDING,
        reason=Reason.SUBMITTING,
        message=f"Submitting to {backend.placement.name}",
        attempt=attempt,
        work_dir=backend.work_dir,
        submit_time=now,
        retry_time=None,
    )
    return Decision(status, Action.SUBMIT)


def carry_on(job: BatchJob, backend: BackendView, evidence: Evidence, now: datetime) -> Decision:
    spec = job.spec
    step = follow(job.status, backend, evidence, Wish.of(job), now)
    if step.withdrawn:
        return _again(job, step.status, _why_withdrawn(job, backend, step.status))
    if not step.outcome:
        return Decision(step.status, step.action, wake=step.wake)

    status, said = finished(step.status, step.outcome, now, evidence.observation), step.outcome.message
    if job.metadata.deletion_timestamp or spec.cancel:
        return Decision(status)
    # The result of an old spec must never show as that of the current one.
    if edits.work_changed(spec, status) or (
        status.phase is Phase.FAILED and not step.outcome.final and edits.request_changed(spec, status)
    ):
        return _again(
            job, status, Deferred(Reason.SUBMITTING, f"{said}. The spec has changed since, so it runs again")
        )
    retry = retries.granted(spec.retry, status.retries, step.outcome)
    if retry is None or (status.attempt and status.attempt.cancelling):
        return Decision(status.but(settings_hash=edits.settings_hash(spec)))
    pausing = waiting(edits.start_over(spec, status), Deferred(Reason.RETRY_BACKOFF, f"{said}. {retry.note}"))
    return Decision(pausing.but(retries=retry.counts, retry_time=now + retry.pause, backend=status.backend))


def _why_withdrawn(job: BatchJob, backend: BackendView, status: JobStatus) -> Deferred:
    if job.spec.suspend:
        return wishes.SUSPENDED
    if overflow.is_leaving(status):
        return overflow.moves_on(backend.placement.name)
    if status.attempt and status.attempt.withdrawing:
        return Deferred(Reason.SUBMITTING, "The spec changed before the job started")
    return Deferred(Reason.SUBMITTING, f"The {backend.noun} was removed before the operator had let it start")


def _again(job: BatchJob, status: JobStatus, why: Deferred) -> Decision:
    return Decision(waiting(edits.start_over(job.spec, status), why).but(backend=status.backend))
