"""Notes in a job's status what must not be destroyed: folders that it reads, and undelivered outputs."""

from collections.abc import Sequence

from jobferry.api.job import JobSpec
from jobferry.api.status import JobStatus, Reason
from jobferry.lifecycle.evidence import Observation

# Each job of a chain names all before it, so the list needs an end.
MOST_READS = 500
_RUNS_NOTED = 10


def with_reads(status: JobStatus, reads: Sequence[str]) -> JobStatus:
    """Add the jobs whose folders the next submission links to. The nearest come first."""
    if not status.pinned or set(reads[:MOST_READS]) <= set(status.reads or ()):
        return status
    return status.but(reads=list(dict.fromkeys([*reads, *(status.reads or ())]))[:MOST_READS])


def leaves_outputs(spec: JobSpec, ended: JobStatus, seen: Observation | None) -> bool:
    """True if an attempt that has ended may have made outputs that are nowhere but in its folder."""
    record = seen and seen.record
    if ended.reason == Reason.COMPLETED or (record and record.start_error):
        return False
    if record and record.outputs:
        return bool(record.outputs.error or record.outputs.under_way)
    return bool(spec.outputs and (record or ended.start_time or ended.reason == Reason.LOST))


def with_delivery(status: JobStatus, *, whole: bool) -> JobStatus:
    """Note whether the outputs of the current run have all been delivered. A simulation tells nothing."""
    if status.simulated:
        return status
    run = status.run or 1
    runs = [other for other in status.undelivered or () if other != run] + ([] if whole else [run])
    return status.but(undelivered=runs[-_RUNS_NOTED:] or None)


def has_undelivered_outputs(spec: JobSpec, status: JobStatus) -> bool:
    """True if a folder of the job may hold the only copy of an output."""
    return bool(status.undelivered or (spec.outputs and status.reason == Reason.STAGING_FAILED))


def may_have_secrets(spec: JobSpec, status: JobStatus) -> bool:
    """True if a folder of the job may hold the value of a Secret, under this spec or an earlier one."""
    return bool(
        status.secrets_version
        or (status.run or 1) > 1
        or any(one.value_from and one.value_from.secret_key_ref for one in spec.env)
        or any(one.secret_ref for one in spec.env_from)
        or any(one.secret_key_ref or one.secret_name for one in spec.inputs)
        or any(one.secret_name for one in spec.outputs)
    )
