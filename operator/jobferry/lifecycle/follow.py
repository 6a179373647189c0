"""Follows one attempt, from the moment that the status names it to its outcome."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from jobferry.api import names
from jobferry.api.attempt import Attempt
from jobferry.api.status import JobStatus, Reason
from jobferry.api.units import format_duration
from jobferry.lifecycle.decision import Action, BackendView
from jobferry.lifecycle.desired_state import RESTORED, DesiredState
from jobferry.lifecycle.evidence import (
    Ambiguous,
    Claim,
    Evidence,
    Found,
    Observation,
    Refused,
    Retryable,
    Stage,
)
from jobferry.lifecycle.outcome import Outcome, conclude
from jobferry.lifecycle.transitions import followed_again, identified, observed, waiting

MAX_UNEXPLAINED_ERRORS = 3
LOOKING = Retryable(Reason.SUBMITTING, "It has adopted an earlier run, and looks for that on the site")
_LONGEST_WAIT = 100 * 365 * 86400


@dataclass(frozen=True)
class Step:
    """Holds what comes next for one attempt: its status, and an action to take or the way that it ended."""

    status: JobStatus
    action: Action | None = None
    outcome: Outcome | None = None
    withdrawn: bool = False
    """It is over, never started, and counts for nothing."""
    wake: datetime | None = None


def follow(
    status: JobStatus, backend: BackendView, evidence: Evidence, desired: DesiredState, now: datetime
) -> Step:
    """Bring one attempt a step further, given the evidence and the desired state.

    `status` is a job's own, or stands in for one task of an array.
    """
    attempt, seen = status.attempt, evidence.observation
    assert attempt
    if attempt.placement.site != backend.placement.site:
        # That another site lacks the job says nothing about it.
        if seen is None or (seen.stage is Stage.ABSENT and not seen.record):
            return Step(_moved(status, attempt, backend))
        attempt = attempt.but(placement=attempt.placement.but(site=backend.placement.site))
    started = bool(status.start_time) or (seen is not None and (seen.claim is Claim.HELD or seen.purged))
    deadline = None if started else _queue_deadline(status, desired)
    overdue = deadline is not None and now >= deadline
    # It was planned with the folder of a job that has since been deleted, or runs again.
    outdated = not status.native_id and backend.awaits_input
    take_back = not started and (desired.withdraw or overdue or outdated)
    attempt = _marked(attempt, desired, evidence, take_back=take_back)
    status = status.but(attempt=attempt)
    if seen:
        status = identified(status, seen)
    subject = f"{backend.noun} {status.native_id}" if status.native_id else f"The {backend.noun}"

    stopped = not started and _gone_for_good(status, evidence)
    taken_back = attempt.withdrawing or attempt.adopted or (seen and seen.removed_while_gated)
    if stopped and taken_back and not attempt.cancelling:
        if overdue and not desired.withdraw:
            return Step(status, outcome=_timed_out(status, subject, desired))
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
        _next_step(status, backend, evidence, desired, started=started), wake=None if overdue else deadline
    )


def _marked(attempt: Attempt, desired: DesiredState, evidence: Evidence, *, take_back: bool) -> Attempt:
    """Mark the attempt as listed, cancelling or withdrawing, as the desired state asks.

    The status must record such a mark before the operator acts on it.
    """
    if desired.report_listing and evidence.is_listed:
        attempt = attempt.but(listed=True)
    if desired.cancel:
        return attempt.but(cancelling=True)
    return attempt.but(withdrawing=True) if take_back else attempt


def _queue_deadline(status: JobStatus, desired: DesiredState) -> datetime | None:
    """Return when the attempt's queueTimeout runs out, or None if it has none."""
    if not (desired.queue_timeout and status.submit_time):
        return None
    return status.submit_time + timedelta(seconds=min(desired.queue_timeout, _LONGEST_WAIT))


def _next_step(
    status: JobStatus, backend: BackendView, evidence: Evidence, desired: DesiredState, *, started: bool
) -> Step:
    """Choose the action for an attempt that is not over, such as to cancel, withdraw or submit it."""
    attempt = status.attempt
    assert attempt
    if attempt.cancelling:
        return Step(status, Action.CANCEL)
    if attempt.withdrawing and not started:
        return Step(status, Action.WITHDRAW)
    if status.native_id:
        return Step(status, _next_action(evidence.observation, evidence, backend))
    if desired.restored and not backend.has_journal:
        return Step(waiting(status, RESTORED))
    return _submit(status, attempt, backend, evidence)


def _timed_out(status: JobStatus, subject: str, desired: DesiredState) -> Outcome:
    limit = format_duration(desired.queue_timeout or 0)
    return Outcome(Reason.QUEUE_TIMEOUT, f"{subject} did not start within {limit}. {status.message or ''}")


def _next_action(seen: Observation | None, evidence: Evidence, backend: BackendView) -> Action | None:
    """Choose the action, if any, for an attempt that the backend has accepted.

    One that has long been absent is withdrawn, since the seal shows whether its command ever started.
    """
    if seen and seen.uncollected:
        return Action.COLLECT
    if seen and seen.gated:
        return Action.WITHDRAW if evidence.sealed else Action.ADMIT
    return Action.WITHDRAW if evidence.absent_for(backend.accounting_delay) else None


def _gone_for_good(status: JobStatus, evidence: Evidence) -> bool:
    """True if the command can no longer start, and the scheduler no longer holds the job."""
    seen = evidence.observation
    if not (evidence.sealed and seen):
        return False
    return seen.stage is Stage.ENDED or (
        seen.stage is Stage.ABSENT and (not status.native_id or evidence.steady_for(0))
    )


def _as_cancelled(outcome: Outcome | None, subject: str, *, stopped: bool) -> Outcome | None:
    """Return the outcome of an attempt that the operator is cancelling, or None if it is not over.

    `stopped` says that its command never started and never will.
    """
    if stopped:
        return Outcome(Reason.CANCELLED, f"{subject} was cancelled before it started")
    if outcome is None or (outcome.reason is Reason.STAGING_FAILED and outcome.final):
        return outcome
    # Not every scheduler says that it was the one to end a job. A cancel can also come after the scheduler
    # has started the script, and stop it before its command or while it fetches its inputs.
    if outcome.reason in (Reason.ERROR, Reason.LOST, Reason.START_ERROR, Reason.STAGING_FAILED):
        return replace(outcome, reason=Reason.CANCELLED)
    return outcome


def _refusal(attempt: Attempt, backend: BackendView, evidence: Evidence) -> Outcome | None:
    """Return the outcome of an attempt that was never accepted, or None if it is not to be given up yet."""
    submit_error = evidence.submit_error
    if isinstance(submit_error, Refused):
        return Outcome(submit_error.reason, submit_error.message)
    if not evidence.sealed:
        return None
    if isinstance(submit_error, Ambiguous) and submit_error.refusal:
        return Outcome(Reason.REJECTED, submit_error.refusal)
    if isinstance(submit_error, Ambiguous) and attempt.unexplained_errors + 1 >= MAX_UNEXPLAINED_ERRORS:
        return Outcome(
            Reason.REJECTED, f"{MAX_UNEXPLAINED_ERRORS} submissions in a row failed: {submit_error.message}"
        )
    if isinstance(backend.obstacle, Refused):
        return Outcome(backend.obstacle.reason, backend.obstacle.message)
    return None


def _submit(status: JobStatus, attempt: Attempt, backend: BackendView, evidence: Evidence) -> Step:
    """Decide whether an attempt without a native id is submitted, waits, or is withdrawn.

    After an ambiguous submit error, it is submitted again only once listings have lacked it for the backend's
    accounting delay.
    """
    submit_error = evidence.submit_error
    if isinstance(submit_error, Refused) or isinstance(backend.obstacle, Refused):
        return Step(status, Action.WITHDRAW)
    # It may have run, and been purged and forgotten since. The seal tells, and a new attempt follows if not.
    if attempt.adopted and not submit_error:
        absent = evidence.absent_for(backend.accounting_delay)
        return Step(waiting(status, backend.obstacle or LOOKING), Action.WITHDRAW if absent else None)
    if not isinstance(submit_error, Ambiguous):
        if backend.obstacle:
            return Step(waiting(status, backend.obstacle))
        if isinstance(submit_error, Found):
            return Step(status)
        return Step(waiting(status, submit_error) if submit_error else status, Action.SUBMIT)

    message = (
        f"It is not clear whether the submission landed, so the operator looks for it: {submit_error.message}"
    )
    status = waiting(status, Retryable(Reason.SUBMITTING, message))
    # The seal keeps the job from starting, should it turn up after all.
    if submit_error.refusal and evidence.observation and evidence.observation.stage is Stage.ABSENT:
        return Step(status, Action.WITHDRAW)
    if not evidence.absent_for(backend.accounting_delay):
        return Step(status)
    errors = 0 if submit_error.transient else attempt.unexplained_errors + 1
    if errors >= MAX_UNEXPLAINED_ERRORS:
        return Step(status, Action.WITHDRAW)
    attempt = attempt.but(submission=attempt.submission + 1, unexplained_errors=errors)
    return Step(status.but(attempt=attempt), Action.SUBMIT)


def _moved(status: JobStatus, attempt: Attempt, backend: BackendView) -> JobStatus:
    """Say in the status that the backend now leads to another site, where the job has not been found."""
    message = (
        f"The job went to {attempt.placement.site}, but backend {backend.placement.name} now leads to"
        f" {backend.placement.site}, where it has not been found. Set the backend back, or annotate the job"
        f" with {names.ORPHAN_ANNOTATION} and delete it"
    )
    return status.but(reason=Reason.BACKEND_NOT_READY, message=message)
