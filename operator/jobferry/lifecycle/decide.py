"""The lifecycle: from a job and what is known about it to its next status and actions."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from jobferry.api.attempt import SIMULATED
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.token import Token
from jobferry.lifecycle import adoption, desired_state, edits, expiry, keeping, overflow, single, versions
from jobferry.lifecycle.array import decide as array
from jobferry.lifecycle.conditions import with_conditions
from jobferry.lifecycle.decision import Action, BackendView, Decision, TaskView
from jobferry.lifecycle.dependencies import Absent
from jobferry.lifecycle.evidence import Evidence, Refused, Retryable
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE
from jobferry.lifecycle.transitions import waiting


def decide(
    job: BatchJob,
    backend: BackendView | Retryable,
    evidence: Mapping[Token, Evidence],
    *,
    now: datetime,
    token: Token,
    upstream: Refused | Retryable | None = None,
    needed: bool = False,
    tasks: TaskView | None = None,
) -> Decision:
    """Work out a job's next status, and the actions to take once that is saved.

    `backend` is a reason to wait if the job has no backend. `evidence` is by token, and `token` is an unused
    one for the next attempt. `upstream` says why the job's dependencies keep it from starting, if they do.
    `needed` says that another job may still need this one. `tasks` is for an array.
    """
    if isinstance(backend, BackendView) and backend.overflows:
        job = job.but(status=overflow.leave(job.status))
    status, tasks = job.status, tasks or TaskView()
    if job.metadata.deletion_timestamp and not status.pinned:
        return Decision(status, Action.CLEAN_UP)
    if status.pinned and isinstance(backend, Retryable):
        decision = Decision(status.but(reason=backend.reason, message=backend.message))
    elif status.live_attempt and isinstance(backend, BackendView):
        decision = single.advance(job, backend, evidence.get(status.live_attempt.token, Evidence()), now)
    elif is_over(job, upstream):
        decision = expiry.expire(job, now, needed=needed)
    elif status.simulated and isinstance(backend, BackendView) and backend.placement.site != SIMULATED:
        decision = Decision(waiting(edits.start_over(job.spec, status, new_run=True), _for_real(backend)))
    elif is_array(upcoming(job), job) or (isinstance(backend, BackendView) and backend.task_count):
        planned = job.but(status=upcoming(job))
        decision = array.advance(planned, backend, evidence, upstream, tasks, now, token)
    else:
        decision = single.begin(job, backend, upstream, now, token)
    status = overflow.after_step(status, _cancelled_if_outdated(job, decision.status, tasks))
    status = adoption.after_step(adoption.with_submission(job, status, token), now)
    if isinstance(backend, BackendView):
        status = versions.with_versions(keeping.with_reads(status, backend.reads), backend)
    return replace(decision, status=with_conditions(job, status, now))


def is_over(job: BatchJob, upstream: Refused | Retryable | None) -> bool:
    """True if the job has finished, and no edit or change in its dependencies makes it run again."""
    status = job.status
    if not status.finished or job.spec.cancel:
        return status.finished
    # Tasks whose counterparts have failed come back one by one, and not with the whole job.
    array_failure = status.array.failure if status.array and not status.array.halted else None
    by_task = array_failure and array_failure.reason == status.reason
    if status.reason == Reason.DEPENDENCY_FAILED and not (by_task or isinstance(upstream, Refused | Absent)):
        return False
    return not edits.must_run_again(job.spec, status)


def upcoming(job: BatchJob) -> JobStatus:
    """Return the status of the run that the job's next submission belongs to."""
    status = job.status
    goes_on = status.array and not status.finished and not edits.work_changed(job.spec, status)
    return status if status.pinned or goes_on else edits.start_over(job.spec, status)


def is_array(status: JobStatus, job: BatchJob) -> bool:
    """True if the run is an array. Once a run has begun, its status decides that and not the spec."""
    return bool(status.array or (job.spec.array and not edits.has_begun(status)))


def _for_real(backend: BackendView) -> Retryable:
    """Return the reason that a job shows when a real run replaces its simulated one."""
    where = f"on backend {backend.placement.name}" if backend.placement.kind else "as a pod"
    return Retryable(Reason.SUBMITTING, f"The last run was simulated. Starting a real run {where}.")


def _cancelled_if_outdated(job: BatchJob, status: JobStatus, tasks: TaskView) -> JobStatus:
    """Turn an old run's success into a cancellation, if a cancel or deletion prevents the new run.

    The success belongs to an earlier spec, and must not show as the result of the current one.
    """
    stopped = job.spec.cancel or job.metadata.deletion_timestamp
    old_tasks = not tasks.is_current or (status.array and status.array.stale)
    if stopped and status.phase is Phase.SUCCEEDED and (old_tasks or edits.work_changed(job.spec, status)):
        cancelled = {"reason": desired_state.CANCELLED.reason, "message": desired_state.CANCELLED.message}
        return status.but(phase=Phase.FAILED, exit_code=UNKNOWN_EXIT_CODE, **cancelled)
    return status
