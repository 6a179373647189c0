"""What a job's owner wants, as far as it bears on starting and stopping attempts."""

from dataclasses import dataclass

from jobferry.api import names, units
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.lifecycle import edits, overflow
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.evidence import Refused, Retryable

CANCELLED = Refused(Reason.CANCELLED, "The job was cancelled through spec.cancel")
SUSPENDED = Retryable(Reason.HELD, "The job is suspended. To let it start, set spec.suspend to false")
RESTORED = Retryable(
    Reason.HELD,
    f"Restored from a backup, so it may have run. To run it, remove the label {names.RESTORED_LABEL}",
)


@dataclass(frozen=True, kw_only=True)
class DesiredState:
    """Says what the job's owner wants done with a live attempt, such as to cancel it or take it back."""

    cancel: bool = False
    withdraw: bool = False
    """Take back what has not started."""
    queue_timeout: float | None = None
    restored: bool = False
    privileged: bool = False
    report_listing: bool = False
    """Say in status once a listing has shown the job, which costs a write."""

    @classmethod
    def of(cls, job: BatchJob) -> "DesiredState":
        """Derive the desired state from the job's spec, its metadata and any edits since its submission."""
        spec, new_work = job.spec, edits.work_changed(job.spec, job.status)
        replace = new_work and spec.update_policy == "Replace"
        edited = new_work or edits.request_changed(spec, job.status)
        return cls(
            cancel=bool(job.metadata.deletion_timestamp) or spec.cancel or replace,
            withdraw=spec.suspend or edited or overflow.is_leaving(job.status),
            queue_timeout=units.seconds(spec.queue_timeout)
            if spec.queue_timeout and not job.status.held_by_journal
            else None,
            restored=names.RESTORED_LABEL in job.metadata.labels,
            privileged=spec.privileged,
            report_listing=names.DOCTOR_ANNOTATION in job.metadata.annotations,
        )


def obstacle(
    job: BatchJob, backend: BackendView | Retryable, upstream: Refused | Retryable | None
) -> Refused | Retryable | None:
    """Return why no new attempt may be made now, or None if one may."""
    if job.spec.cancel:
        return CANCELLED
    # A journal is read as the attempt is submitted, and that holds a restored job unless it is adopted.
    if names.RESTORED_LABEL in job.metadata.labels and not (
        isinstance(backend, BackendView) and backend.has_journal
    ):
        return RESTORED
    if job.spec.suspend:
        return SUSPENDED
    hindrance = backend if isinstance(backend, Retryable) else backend.obstacle
    # A mistake in the spec should show at once, and not after days of waiting for another job.
    return hindrance if isinstance(hindrance, Refused) else upstream or hindrance


def no_room(backend: BackendView) -> Retryable:
    """Return the reason that a job shows while the backend's maxJobs leaves no place for it."""
    name = backend.placement.name
    return Retryable(Reason.THROTTLED, f"It waits its turn: backend {name} has maxJobs: {backend.max_jobs}")
