"""The Events that announce a change of a job's status."""

from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.controller.job.preflight import Preflight
from jobferry.kube.writer import Writer
from jobferry.lifecycle.conditions import OUTDATED

_WARNINGS = {
    Reason.BACKEND_NOT_FOUND,
    Reason.BACKEND_NOT_READY,
    Reason.MISSING_REFERENCE,
    Reason.UNSCHEDULABLE,
    Reason.RETRY_BACKOFF,
}


def announce(writer: Writer, job: BatchJob, status: JobStatus, preflight: Preflight) -> None:
    """Post the Events for the step from the job's status to `status`, which has been saved."""
    before, plan = job.status, preflight.plan
    new_attempt = status.live_attempt and not before.live_attempt
    first_submission = (status.array and not before.array) or (new_attempt and not status.retries)
    for notice in plan.notices if plan and first_submission else ():
        writer.event(names.JOB, job.metadata, "OptionDropped", notice, warning=True)
    if first_submission and preflight.rows and preflight.rows.note:
        writer.event(names.JOB, job.metadata, "SheetRead", preflight.rows.note)
    if status.snapshot and before.snapshot and status.snapshot.revision > before.snapshot.revision:
        tasks = (
            f"The tasks with the indexes {status.snapshot.tasks} get"
            if status.snapshot.tasks
            else "The job gets"
        )
        message = (
            f"{tasks} the script, the ConfigMap values and the rows as they are now, for the new retryId"
        )
        writer.event(names.JOB, job.metadata, "NewRevision", message)
    if (outdated := _outdated(status)) and not _outdated(before):
        writer.event(names.JOB, job.metadata, OUTDATED, outdated)
    # The Event that follows in a moment says more.
    if new_attempt and status.reason == Reason.SUBMITTING:
        return
    if (before.phase, before.reason) != (status.phase, status.reason):
        warning = status.phase is Phase.FAILED or status.reason in _WARNINGS
        writer.event(names.JOB, job.metadata, status.reason or "", status.message or "", warning=warning)


def announce_rows(writer: Writer, job: BatchJob, note: str) -> None:
    """Post what an edit of an array's rows has changed, if there was one."""
    if note:
        writer.event(names.JOB, job.metadata, "RowsChanged", note)


def _outdated(status: JobStatus) -> str | None:
    return next((one.message for one in status.conditions if one.type == OUTDATED), None)
