"""The lifecycle: from a job and what is known about it to its next status and actions."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from jobferry.api.attempt import SIMULATED
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.lifecycle import array, edits, expiry, overflow, single, wishes
from jobferry.lifecycle.conditions import settle
from jobferry.lifecycle.decision import Action, BackendView, Decision
from jobferry.lifecycle.dependencies import Absent
from jobferry.lifecycle.evidence import Deferred, Evidence, Refused
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE
from jobferry.lifecycle.transitions import waiting

_FOR_REAL = Deferred(Reason.SUBMITTING, "Its backend is a real one now, so a new run follows")


def decide(
    job: BatchJob,
    backend: BackendView | Deferred,
    evidence: Mapping[str, Evidence],
    *,
    now: datetime,
    token: str,
    upstream: Refused | Deferred | None = None,
    needed: bool = False,
) -> Decision:
    """`backend` is a reason to wait where there is none. `evidence` is by token, and `token` is a new one.

    `upstream` is what the job's dependencies say against its start. `needed` says that a job waits for it.
    """
    if isinstance(backend, BackendView) and backend.overflows:
        job = job.but(status=overflow.leave(job.status))
    status = job.status
    if job.metadata.deletion_timestamp and not status.pinned:
        return Decision(status, Action.CLEAN_UP)
    if status.pinned and isinstance(backend, Deferred):
        decision = Decision(status.but(reason=backend.reason, message=backend.message))
    elif status.live_attempt and isinstance(backend, BackendView):
        decision = single.carry_on(job, backend, evidence.get(status.live_attempt.token, Evidence()), now)
    elif is_over(job, upstream):
        decision = expiry.expire(job, now, needed=needed)
    elif status.simulated and isinstance(backend, BackendView) and backend.placement.site != SIMULATED:
        decision = Decision(waiting(edits.start_over(job.spec, status, new_run=True), _FOR_REAL))
    elif is_array(upcoming(job), job):
        decision = array.advance(job.but(status=upcoming(job)), backend, evidence, upstream, now, token)
    else:
        decision = single.begin(job, backend, upstream, now, token)
    status = overflow.after_step(status, _cancelled_if_outdated(job, decision.status))
    return replace(decision, status=settle(job, status, now))


def is_over(job: BatchJob, upstream: Refused | Deferred | None) -> bool:
    """Whether the job has finished, and nothing calls for more."""
    status = job.status
    if not status.finished or job.spec.cancel:
        return status.finished
    if status.reason == Reason.DEPENDENCY_FAILED and not isinstance(upstream, Refused | Absent):
        return False
    return not edits.must_run_again(job.spec, status)


def upcoming(job: BatchJob) -> JobStatus:
    """The status of the run that the next submission belongs to."""
    status = job.status
    goes_on = status.array and not status.finished and not edits.work_changed(job.spec, status)
    return status if status.pinned or goes_on else edits.start_over(job.spec, status)


def is_array(status: JobStatus, job: BatchJob) -> bool:
    return bool(status.array or (job.spec.array and not edits.has_begun(status)))


def _cancelled_if_outdated(job: BatchJob, status: JobStatus) -> JobStatus:
    """Where a cancel or a deletion keeps a new run from starting, the old one's success is not the spec's."""
    stopped = job.spec.cancel or job.metadata.deletion_timestamp
    if stopped and status.phase is Phase.SUCCEEDED and edits.work_changed(job.spec, status):
        cancelled = {"reason": wishes.CANCELLED.reason, "message": wishes.CANCELLED.message}
        return status.but(phase=Phase.FAILED, exit_code=UNKNOWN_EXIT_CODE, **cancelled)
    return status
