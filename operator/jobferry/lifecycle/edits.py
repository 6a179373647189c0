"""Tells an edit of what a job runs (its work) from an edit of how it runs (its settings)."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from jobferry.api.job import JobSpec
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.versions import Snapshot

Fields = Mapping[str, Any]


def _fields(names: str, **parts: object) -> Fields:
    """Build a selection of fields for `model_dump`, from whole fields and from parts of nested ones."""
    return dict.fromkeys(names.split(), True) | parts


# Each field of a spec is in one of these groups. docs/reference/batchjob.md explains them to users.

# What runs. An edit starts a new run, as updatePolicy says.
WORK_FIELDS = _fields(
    "command script script_from args image container env env_from working_dir stdin stdout stderr inputs"
    " outputs",
    array={"count", "items", "items_from", "key"},
)
# An edit starts a new run, whatever updatePolicy says.
RUN_FIELDS = _fields("run_id")
# What the scheduler is asked for. An edit submits a queued job anew, and runs a failed one again.
REQUEST_FIELDS = _fields(
    "backend backend_kind resources time_limit time_limit_warning queue account native_args privileged pod",
    array={"pack": {"slots", "time_limit"}},
)
# Settings that no scheduler sees. An edit runs a failed job again, and takes no job out of its queue.
POLICY_FIELDS = _fields(
    "retry retry_id queue_timeout", array={"parallelism": True, "max_failed": True, "pack": {"allocations"}}
)
# An edit runs the tasks that it names again, and nothing else.
TASK_FIELDS = _fields("rerun_tasks")
# These steer the job, and an edit runs nothing again.
CONTROL_FIELDS = _fields(
    "depends_on suspend cancel update_policy immutable ttl_seconds_after_finished deletion_policy"
)


def work_hash(spec: JobSpec) -> str:
    """Hash the fields that say what the job runs."""
    # With a key, other rows make no new run. See array/resets.py.
    if spec.array and spec.array.key:
        spec = spec.but(array=spec.array.but(items=None, items_from=None))
    return _hash(spec, WORK_FIELDS, RUN_FIELDS)


def settings_hash(spec: JobSpec) -> str:
    """Hash the fields that say how the job runs, such as its resources and its retry rules."""
    return _hash(spec, REQUEST_FIELDS, POLICY_FIELDS)


def _retry_hash(spec: JobSpec) -> str:
    return settings_hash(spec.but(queue_timeout=None))


def with_settings(spec: JobSpec, status: JobStatus) -> JobStatus:
    """Record in the status that it answers to the spec's current settings."""
    retry_hash = _retry_hash(spec) if spec.queue_timeout else None
    snapshot = status.snapshot and status.snapshot.but(retry_id=spec.retry_id or None)
    return status.but(settings_hash=settings_hash(spec), retry_hash=retry_hash, snapshot=snapshot)


def _hash(spec: JobSpec, first: Fields, second: Fields) -> str:
    """Return a digest of the first fields and, if any of the second is set, a dash and a digest of those."""
    main, extra = values_of(spec, first), values_of(spec, second)
    return "-".join(map(digest, [main, extra] if extra else [main]))


def values_of(spec: JobSpec, fields: Fields) -> Fields:
    """Return these fields of a spec as JSON."""
    # Defaults are left out, so that a release which adds a field runs nothing again.
    values = spec.model_dump(mode="json", by_alias=True, include=fields, exclude_defaults=True)
    return {name: value for name, value in values.items() if (name, value) != ("array", {})}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def has_begun(status: JobStatus) -> bool:
    """True if anything of the current run has been handed to a backend and not taken back."""
    return bool(status.attempts or status.array or status.attempt)


def work_changed(spec: JobSpec, status: JobStatus) -> bool:
    """True if the spec or a newer input calls for a new run, in place of the one that the status describes.

    Under `updatePolicy: Ignore`, a run that has begun gives way only to a new `runId`, or if it leaves a
    simulation.
    """
    old, new = status.work_hash or "", work_hash(spec)
    if leaves_simulation(spec, status):
        return True
    if spec.update_policy == "Ignore" and has_begun(status):
        return old.partition("-")[2] != new.partition("-")[2]
    return old != new or bool(status.outdated_by)


def what_changed(status: JobStatus) -> str:
    """Say why a run gives way to a new one, as the start of a sentence."""
    return f"Job {status.outdated_by[0]} has a new run" if status.outdated_by else "The spec has changed"


def leaves_simulation(spec: JobSpec, status: JobStatus) -> bool:
    """True if the run was simulated, and the job's backend or other requests have been edited since.

    Such an edit starts a new run, so that a made-up result is never taken for that of another backend.
    """
    return bool(status.simulated) and request_changed(spec, status)


def request_changed(spec: JobSpec, status: JobStatus) -> bool:
    """True if what the spec asks of a scheduler has changed since the status recorded its hash."""
    return (status.settings_hash or "").partition("-")[0] != digest(values_of(spec, REQUEST_FIELDS))


def must_run_again(spec: JobSpec, finished: JobStatus) -> bool:
    """True if a finished job must run again: its work has changed, or it failed and its settings have.

    An edit of `queueTimeout` counts only if that is what the job failed by.
    """
    if work_changed(spec, finished):
        return True
    if finished.phase is not Phase.FAILED or finished.settings_hash == settings_hash(spec):
        return False
    timed_out = finished.reason == Reason.QUEUE_TIMEOUT
    return timed_out or (finished.retry_hash or finished.settings_hash) != _retry_hash(spec)


def start_over(spec: JobSpec, status: JobStatus, *, new_run: bool = False) -> JobStatus:
    """Return a pending status with no live attempt, from which the job can be submitted again.

    It belongs to a new run if the work has changed or `new_run` is set, and otherwise keeps this run's
    history.
    """
    new_work = new_run or work_changed(spec, status) or _has_lost_its_folder(spec, status)
    fresh = JobStatus(
        phase=Phase.PENDING,
        run=(status.run or 1) + (new_work and bool(status.attempts or status.array)),
        work_hash=work_hash(spec) if new_work else status.work_hash,
        leftovers=status.folders or None,
        expiries=status.expiries,
        undelivered=status.undelivered,
        reruns=status.reruns,
        lineage=status.lineage,
        charges=status.charges,
        format_version=status.format_version,
        conditions=status.conditions,
    )
    fresh = with_settings(spec, fresh)
    if new_work:
        return fresh
    fresh = fresh.but(
        attempts=status.attempts, tasks=status.tasks, usage=status.usage, simulated=status.simulated
    )
    if status.attempts or status.array:
        snapshot = _next_snapshot(spec, status)
        fresh = fresh.but(snapshot=snapshot, upstreams=status.upstreams, outdated_by=status.outdated_by)
        fresh = fresh.but(began_in=status.began_in)
    if not (status.finished or request_changed(spec, status)):
        fresh = fresh.but(overflowed_from=status.overflowed_from)
    # What an earlier attempt wrote into the working folder can hold the Secrets that it had.
    if status.folders:
        fresh = fresh.but(secrets_version=status.secrets_version)
    # Until the next attempt begins, the status tells what the last one had.
    if status.privileged and status.privileged.granted:
        fresh = fresh.but(privileged=status.privileged)
    if status.array:
        array = status.array.but(cursor=0, cohorts=[], failure=None, halted=None, setbacks=None)
        if status.expired:
            return fresh.but(array=array.but(placement=array.placement.but(folder=None)))
        # The retry may find nothing to submit, and other jobs still need the folder.
        return fresh.but(array=array, work_dir=status.work_dir)
    if status.finished:
        return fresh
    return fresh.but(retries=status.retries, retry_time=status.retry_time)


def _next_snapshot(spec: JobSpec, status: JobStatus) -> Snapshot | None:
    """Return the run's snapshot, which is marked to be read again if a new `retryId` revives the job."""
    snapshot = status.snapshot
    if not status.finished:
        return snapshot
    if snapshot:
        return snapshot.but(reread=True) if spec.retry_id != (snapshot.retry_id or "") else snapshot
    # An array of format 1 has fixed rows but no snapshot. Only its policy's digest tells of a new id.
    policy, before = settings_hash(spec).partition("-")[2], (status.settings_hash or "").partition("-")[2]
    return Snapshot(reread=True) if status.array and spec.retry_id and policy != before else None


def _has_lost_its_folder(spec: JobSpec, status: JobStatus) -> bool:
    """True for an expired array, whose next folder would lack the files of the tasks that have succeeded."""
    return bool(status.expired and status.array and status.array.placement.folder and not spec.working_dir)
