"""How a status is changed to show a wait, an observation or an outcome."""

from datetime import datetime

from jobferry.api.attempt import Asked, PastAttempt, Privileged
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.units import format_duration
from jobferry.lifecycle import usage, whereabouts
from jobferry.lifecycle.desired_state import SUSPENDED
from jobferry.lifecycle.evidence import Claim, Observation, Record, Retryable, Stage
from jobferry.lifecycle.outcome import Outcome

KEPT_ATTEMPTS = 10
_USUAL_REASONS = {
    Phase.PENDING: Reason.SUBMITTING,
    Phase.QUEUED: Reason.QUEUED,
    Phase.RUNNING: Reason.RUNNING,
    Phase.SUSPENDED: Reason.HELD,
}


def waiting(status: JobStatus, cause: Retryable) -> JobStatus:
    """Return the status of a job that waits for the given cause before it is submitted."""
    phase = Phase.SUSPENDED if cause is SUSPENDED else Phase.PENDING
    return status.but(phase=phase, reason=cause.reason, message=cause.message)


def followed_again(status: JobStatus, subject: str) -> JobStatus:
    """Clear the BackendNotReady or BackendNotFound reason once the backend has recovered.

    Not every observation replaces the reason, so it could otherwise stay.
    """
    if status.reason not in (Reason.BACKEND_NOT_FOUND, Reason.BACKEND_NOT_READY):
        return status
    reason = _USUAL_REASONS[status.phase or Phase.PENDING]
    return status.but(reason=reason, message=f"{subject} is followed again, since its backend is back")


def identified(status: JobStatus, seen: Observation) -> JobStatus:
    """Copy the native id, the instance and the granted privileges from an observation into the status."""
    status = status.but(native_id=seen.native_id or status.native_id)
    if seen.instance and status.attempt and not status.attempt.instance:
        status = status.but(attempt=status.attempt.but(instance=seen.instance))
    if seen.privileged is not None:
        requested = bool(status.privileged and status.privileged.requested)
        message = {
            (True, True): "The backend allows it, and the container is privileged",
            (True, False): "The cluster's admission control removed it from the pod",
            (False, True): "The cluster's admission control added it to the pod",
        }.get((requested, seen.privileged), "")
        status = status.but(
            privileged=Privileged(requested=requested, granted=seen.privileged, message=message)
        )
    return status


def observed(status: JobStatus, seen: Observation, subject: str, now: datetime) -> JobStatus:
    """Set the phase, reason and message of an attempt that is not over from what the backend has seen."""
    detail = f": {seen.detail}" if seen.detail else ""
    running = {"phase": Phase.RUNNING, "reason": Reason.RUNNING, "start_time": status.start_time or now}
    shown = whereabouts.with_nodes(status, seen).but(
        native_state=seen.native_state, estimated_start_time=None
    )
    match seen.stage:
        # A scheduler can show this for seconds after the job itself has said that it runs.
        case Stage.WAITING if status.start_time and seen.reason is Reason.STARTING:
            return status
        case Stage.WAITING:
            reason = seen.reason or Reason.QUEUED
            verb = {
                Reason.STARTING: "is starting",
                Reason.HELD: "is held",
                Reason.UNSCHEDULABLE: "cannot start as asked",
            }.get(reason, "is waiting")
            if reason is Reason.QUEUED:
                start = whereabouts.estimate(
                    status.estimated_start_time, seen.estimated_start, status.submit_time
                )
                shown = shown.but(estimated_start_time=start)
            return shown.but(phase=Phase.QUEUED, reason=reason, message=f"{subject} {verb}{detail}")
        case Stage.RUNNING:
            return shown.but(**running, message=f"{subject} is running{detail}")
        case Stage.SUSPENDED:
            suspended = {**running, "phase": Phase.SUSPENDED, "reason": Reason.HELD}
            return shown.but(**suspended, message=f"{subject} is suspended{detail}")
        case Stage.ABSENT if seen.claim is Claim.HELD and status.phase is Phase.PENDING:
            return status.but(**running, message=f"{subject} has started")
        case Stage.ABSENT if seen.record and seen.detail and seen.verdict_may_follow:
            message = f"{subject} has left the queue, and its verdict is still to come{detail}"
        # With a record the result is moments away, and not worth a write.
        case Stage.ENDING | Stage.ENDED if not seen.record:
            message = f"{subject} is ending: {seen.native_state}; its result is still to come"
        case Stage.UNKNOWN if seen.is_garbled:
            shown, message = status, f"{subject} is listed in a form that cannot be read: {seen.native_state}"
        case Stage.UNKNOWN:
            message = f"{subject} is in a state that jobferry does not know: {seen.native_state}{detail}"
        case _ if status.phase is Phase.PENDING and status.native_id:
            message = f"{subject} has been submitted"
        case _:
            return status
    if status.phase is Phase.PENDING:
        shown = shown.but(phase=Phase.QUEUED, reason=Reason.QUEUED)
    return shown.but(message=message)


def finished(
    status: JobStatus, outcome: Outcome, now: datetime, seen: Observation | None = None
) -> JobStatus:
    """Return the final status for an outcome, with the job's usage and the attempt added to its history."""
    status = status.but(
        phase=Phase.SUCCEEDED if outcome.reason is Reason.COMPLETED else Phase.FAILED,
        reason=outcome.reason,
        message=outcome.message,
        exit_code=outcome.exit_code,
        signal=outcome.signal,
        finish_time=now,
        retry_time=None,
        native_state=seen.native_state if seen else None,
        estimated_start_time=None,
    )
    status = whereabouts.with_nodes(status, seen) if seen else status
    watched = (now - status.start_time).total_seconds() if status.start_time else None
    status = status.but(usage=usage.added(status.usage, status.attempt, seen, watched))
    if seen and seen.record:
        results = dict(seen.record.outputs.results) if seen.record.outputs else {}
        status = _with_record(status.but(results=results or None), seen.record, now)
    if not status.attempt:
        return status
    memory, seconds = status.attempt.memory, status.attempt.time_limit
    asked = Asked(memory=memory, time_limit=format_duration(seconds) if seconds else None)
    past = PastAttempt(
        resources=asked if memory or seconds else None,
        number=status.attempt.number,
        native_id=status.native_id,
        privileged=status.privileged,
        reason=outcome.reason,
        exit_code=outcome.exit_code,
        submit_time=status.submit_time,
        start_time=status.start_time,
        finish_time=status.finish_time,
    )
    return status.but(attempts=[*(status.attempts or []), past][-KEPT_ATTEMPTS:])


def _with_record(status: JobStatus, record: Record, now: datetime) -> JobStatus:
    """Copy the times from the job's record into the status, keeping them plausible."""
    if not (record.started and record.finished):
        return status
    # The node's clock is not ours, and the job could have written anything.
    earliest = min(status.submit_time or now, now)
    finish = max(earliest, min(record.finished, now))
    start = max(earliest, min(record.started, finish))
    return status.but(start_time=start, finish_time=finish)
