"""The lifecycle of one attempt, from its record in status to its outcome."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from jobferry.api import names
from jobferry.api.attempt import Attempt
from jobferry.api.status import JobStatus, Reason
from jobferry.api.units import format_duration
from jobferry.lifecycle.decision import Action, BackendView
from jobferry.lifecycle.evidence import Claim, Deferred, Evidence, Observation, Refused, Stage, Unclear
from jobferry.lifecycle.outcome import Outcome, conclude
from jobferry.lifecycle.transitions import followed_again, identified, observed, waiting
from jobferry.lifecycle.wishes import RESTORED, Wish

MAX_UNEXPLAINED_ERRORS = 3
_LONGEST_WAIT = 100 * 365 * 86400


@dataclass(frozen=True)
class Step:
    status: JobStatus
    action: Action | None = None
    outcome: Outcome | None = None
    withdrawn: bool = False
    """It is over, never started, and counts for nothing."""
    wake: datetime | None = None


def follow(status: JobStatus, backend: BackendView, evidence: Evidence, wish: Wish, now: datetime) -> Step:
    """`status` is a job's, or stands for one task of an array."""
    attempt, seen = status.attempt, evidence.observation
    assert attempt
    if attempt.placement.site != backend.placement.site:
        # That another site lacks the job says nothing about it.
        if seen is None or (seen.stage is Stage.ABSENT and not seen.record):
            return Step(_moved(status, attempt, backend))
        attempt = attempt.but(placement=attempt.placement.but(site=backend.placement.site))
    started = bool(status.start_time) or (seen is not None and (seen.claim is Claim.HELD or seen.purged))
    deadline = None if started else _queue_deadline(status, wish)
    overdue = deadline is not None and now >= deadline
    if wish.cancel:
        attempt = attempt.but(cancelling=True)
    elif not started and (wish.withdraw or overdue):
        attempt = attempt.but(withdrawing=True)
    status = status.but(attempt=attempt)
    if seen:
        status = identified(status, seen)
    subject = f"{backend.noun} {status.native_id}" if status.native_id else f"The {backend.noun}"

    stopped = not started and _gone_for_good(status, evidence)
    if stopped and (attempt.withdrawing or (seen and seen.lapsed)) and not attempt.cancelling:
        if overdue and not wish.withdraw:
            return Step(status, outcome=_timed_out(status, subject, wish))
        return Step(status, withdrawn=True)
    outcome = conclude(attempt, evidence, subject=subject, delay=backend.accounting_delay)
    if (
        seen
        and seen.record
        and seen.record.outputs
        and seen.record.outputs.under_way
        and not attempt.cancelling
    ):
        staging = replace(
            seen, stage=Stage.RUNNING, detail="the command has ended, and its outputs are being staged"
        )
        return Step(observed(status, staging, subject, now))
    if attempt.cancelling:
        outcome = _as_cancelled(outcome, subject, stopped=stopped)
    elif not status.native_id and (stopped or attempt.submission == 1):
        outcome = _refusal(attempt, backend, evidence) or outcome
    if outcome:
        return Step(status, outcome=outcome)

    if not backend.obstacle:
        status = followed_again(status, subject)
    # Under a seal, even one whose report is still on its way, only the job script can be running.
    maybe_sealed = evidence.sealed or (attempt.withdrawing and not started)
    if seen and not (maybe_sealed and seen.stage in (Stage.RUNNING, Stage.SUSPENDED)):
        status = observed(status, seen, subject, now)
    return replace(
        _next_step(status, backend, evidence, wish, started=started), wake=None if overdue else deadline
    )


def _queue_deadline(status: JobStatus, wish: Wish) -> datetime | None:
    if not (wish.queue_timeout and status.submit_time):
        return None
    return status.submit_time + timedelta(seconds=min(wish.queue_timeout, _LONGEST_WAIT))


def _next_step(
    status: JobStatus, backend: BackendView, evidence: Evidence, wish: Wish, *, started: bool
) -> Step:
    attempt = status.attempt
    assert attempt
    if attempt.cancelling:
        return Step(status, Action.CANCEL)
    if attempt.withdrawing and not started:
        return Step(status, Action.WITHDRAW)
    if status.native_id:
        return Step(status, _next_action(evidence.observation, evidence, backend))
    return Step(waiting(status, RESTORED)) if wish.restored else _submit(status, attempt, backend, evidence)


def _timed_out(status: JobStatus, subject: str, wish: Wish) -> Outcome:
    limit = format_duration(wish.queue_timeout or 0)
    return Outcome(Reason.QUEUE_TIMEOUT, f"{subject} did not start within {limit}. {status.message or ''}")


def _next_action(seen: Observation | None, evidence: Evidence, backend: BackendView) -> Action | None:
    if seen and seen.uncollected:
        return Action.COLLECT
    if seen and seen.gated:
        return Action.WITHDRAW if evidence.sealed else Action.ADMIT
    return Action.WITHDRAW if evidence.absent_for(backend.accounting_delay) else None


def _gone_for_good(status: JobStatus, evidence: Evidence) -> bool:
    """The command cannot start any more, and the scheduler no longer holds the job."""
    seen = evidence.observation
    if not (evidence.sealed and seen):
        return False
    return seen.stage is Stage.ENDED or (
        seen.stage is Stage.ABSENT and (not status.native_id or evidence.steady_for(0))
    )


def _as_cancelled(outcome: Outcome | None, subject: str, *, stopped: bool) -> Outcome | None:
    if stopped:
        return Outcome(Reason.CANCELLED, f"{subject} was cancelled before it started")
    # Not every scheduler says that it was the one to end a job.
    if outcome and outcome.reason in (Reason.ERROR, Reason.LOST):
        return replace(outcome, reason=Reason.CANCELLED)
    return outcome


def _refusal(attempt: Attempt, backend: BackendView, evidence: Evidence) -> Outcome | None:
    """The outcome of an attempt that was never accepted, should it be given up now."""
    setback = evidence.setback
    if isinstance(setback, Refused):
        return Outcome(setback.reason, setback.message)
    if not evidence.sealed:
        return None
    if isinstance(setback, Unclear) and attempt.unexplained_errors + 1 >= MAX_UNEXPLAINED_ERRORS:
        return Outcome(
            Reason.REJECTED, f"{MAX_UNEXPLAINED_ERRORS} submissions in a row failed: {setback.message}"
        )
    if isinstance(backend.obstacle, Refused):
        return Outcome(backend.obstacle.reason, backend.obstacle.message)
    return None


def _submit(status: JobStatus, attempt: Attempt, backend: BackendView, evidence: Evidence) -> Step:
    setback = evidence.setback
    if isinstance(setback, Refused) or isinstance(backend.obstacle, Refused):
        return Step(status, Action.WITHDRAW)
    if not isinstance(setback, Unclear):
        if backend.obstacle:
            return Step(waiting(status, backend.obstacle))
        return Step(waiting(status, setback) if setback else status, Action.SUBMIT)

    message = (
        f"It is not clear whether the submission landed, so the operator looks for it: {setback.message}"
    )
    status = waiting(status, Deferred(Reason.SUBMITTING, message))
    if not evidence.absent_for(backend.accounting_delay):
        return Step(status)
    errors = 0 if setback.passing else attempt.unexplained_errors + 1
    if errors >= MAX_UNEXPLAINED_ERRORS:
        return Step(status, Action.WITHDRAW)
    attempt = attempt.but(submission=attempt.submission + 1, unexplained_errors=errors)
    return Step(status.but(attempt=attempt), Action.SUBMIT)


def _moved(status: JobStatus, attempt: Attempt, backend: BackendView) -> JobStatus:
    message = (
        f"The job went to {attempt.placement.site}, but backend {backend.placement.name} now leads to"
        f" {backend.placement.site}, where it has not been found. Set the backend back, or annotate the job"
        f" with {names.ORPHAN_ANNOTATION} and delete it"
    )
    return status.but(reason=Reason.BACKEND_NOT_READY, message=message)
