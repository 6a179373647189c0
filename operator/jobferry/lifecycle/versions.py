"""Notes which code and inputs a run was given, and finds out when its inputs are no longer current."""

from collections.abc import Callable

from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus
from jobferry.api.versions import UpstreamRun
from jobferry.lifecycle import edits
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.dependencies import Upstream


def with_versions(status: JobStatus, backend: BackendView) -> JobStatus:
    """Record the snapshot, the rows and the other jobs' runs that the live attempts are planned with."""
    if not status.pinned:
        return status
    if backend.snapshot and backend.snapshot != status.snapshot:
        array = status.array and status.array.but(rows=backend.rows)
        status = status.but(snapshot=backend.snapshot, array=array)
    known = {read.name for read in status.upstreams or ()}
    if more := [read for read in backend.upstreams if read.name not in known]:
        status = status.but(upstreams=[*(status.upstreams or ()), *more])
    return status


def with_outdated_inputs(job: BatchJob, find: Callable[[str], Upstream | None]) -> BatchJob:
    """Add to `status.outdatedBy` each job that has begun to replace the files that this run has read.

    `find` looks up a job of the same namespace by name. A job that is gone replaces nothing.
    """
    status = job.status
    if (
        not ((job.spec.inputs or status.upstreams) and edits.has_begun(status))
        or job.metadata.deletion_timestamp
        # A tick has had its run. The next one reads the new files.
        or (status.finished and names.SCHEDULE_LABEL in job.metadata.labels)
    ):
        return job
    read = {one.name: one for one in status.upstreams or ()}
    outdated = set(status.outdated_by or ())
    for name in _followed(job):
        upstream = find(name)
        if upstream and not upstream.leaving and _is_replaced(job, name, read.get(name), upstream):
            outdated.add(name)
    return job.but(status=status.but(outdated_by=sorted(outdated))) if outdated else job


def _is_replaced(job: BatchJob, name: str, read: UpstreamRun | None, upstream: Upstream) -> bool:
    """True if the other job's run is no longer the one that this job has read, or is read in another way."""
    if read is None:
        return bool(upstream.run and not upstream.finished)
    if bool(read.per_task) != (name in job.spec.per_task):
        return any(one.from_job == name for one in job.spec.inputs)
    if read.per_task:
        return upstream.array not in (None, read.but(revision=None))
    return upstream.run not in (None, read)


def _followed(job: BatchJob) -> set[str]:
    """Return the jobs whose new runs this one follows. The handler of a failure cannot follow a success."""
    failures = {need.name for need in job.spec.depends_on if need.condition == "Failed"}
    read = {one.name for one in job.status.upstreams or ()}
    # A status of format 1 does not say which runs it read, so only one under way is known to be new.
    if not (read or (job.status.lineage and job.status.lineage.serial)):
        read = {one.from_job for one in job.spec.inputs if one.from_job}
    return read - failures
