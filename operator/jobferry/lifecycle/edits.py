"""Tells an edit of what runs from an edit of how it runs."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from jobferry.api.job import JobSpec
from jobferry.api.status import JobStatus, Phase

Fields = Mapping[str, Any]


def _fields(names: str, **parts: set[str]) -> Fields:
    return dict.fromkeys(names.split(), True) | parts


WORK_FIELDS = _fields(
    "command script script_from args image env env_from working_dir stdin stdout stderr inputs outputs",
    array={"count", "items", "items_from"},
)
RUN_FIELDS = _fields("run_id")
"""Work too, but no updatePolicy ignores it."""
REQUEST_FIELDS = _fields(
    "backend backend_kind resources time_limit time_limit_warning queue account native_args privileged pod"
)
POLICY_FIELDS = _fields("retry retry_id queue_timeout", array={"parallelism", "max_failed"})
"""Settings too, but no scheduler sees them, so a change takes nothing out of its queue."""
CONTROL_FIELDS = _fields("depends_on suspend cancel update_policy ttl_seconds_after_finished")


def work_hash(spec: JobSpec) -> str:
    return _hash(spec, WORK_FIELDS, RUN_FIELDS)


def settings_hash(spec: JobSpec) -> str:
    return _hash(spec, REQUEST_FIELDS, POLICY_FIELDS)


def _hash(spec: JobSpec, first: Fields, second: Fields) -> str:
    """A digest of the first fields and, if any of the second is set, a dash and a digest of those."""
    main, extra = _values(spec, first), _values(spec, second)
    return "-".join(map(digest, [main, extra] if extra else [main]))


def _values(spec: JobSpec, fields: Fields) -> Fields:
    # Defaults are left out, so that a release which adds a field runs nothing again.
    values = spec.model_dump(mode="json", by_alias=True, include=fields, exclude_defaults=True)
    return {name: value for name, value in values.items() if (name, value) != ("array", {})}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def has_begun(status: JobStatus) -> bool:
    """Whether anything of the current run has been handed to a backend and not taken back."""
    return bool(status.attempts or status.array or status.attempt)


def work_changed(spec: JobSpec, status: JobStatus) -> bool:
    old, new = status.work_hash or "", work_hash(spec)
    if leaves_simulation(spec, status):
        return True
    if spec.update_policy == "Ignore" and has_begun(status):
        return old.partition("-")[2] != new.partition("-")[2]
    return old != new


def leaves_simulation(spec: JobSpec, status: JobStatus) -> bool:
    """A made-up result must not pass for that of another backend."""
    return bool(status.simulated) and request_changed(spec, status)


def request_changed(spec: JobSpec, status: JobStatus) -> bool:
    return (status.settings_hash or "").partition("-")[0] != digest(_values(spec, REQUEST_FIELDS))


def must_run_again(spec: JobSpec, finished: JobStatus) -> bool:
    if work_changed(spec, finished):
        return True
    return finished.phase is Phase.FAILED and finished.settings_hash != settings_hash(spec)


def start_over(spec: JobSpec, status: JobStatus, *, new_run: bool = False) -> JobStatus:
    """A status without an attempt: of the same run, or of the next if what runs has changed."""
    new_work = new_run or work_changed(spec, status)
    fresh = JobStatus(
        phase=Phase.PENDING,
        run=(status.run or 1) + (new_work and bool(status.attempts or status.array)),
        work_hash=work_hash(spec) if new_work else status.work_hash,
        settings_hash=settings_hash(spec),
        leftovers=status.folders or None,
        expiries=status.expiries,
        conditions=status.conditions,
    )
    if new_work:
        return fresh
    fresh = fresh.but(attempts=status.attempts, tasks=status.tasks, simulated=status.simulated)
    if not (status.finished or request_changed(spec, status)):
        fresh = fresh.but(overflowed_from=status.overflowed_from)
    if status.array:
        array = status.array.but(cursor=0, cohorts=[], failure=None, halted=None)
        # An expired folder is gone for good.
        array = array.but(placement=array.placement.but(folder=None))
        return fresh.but(array=array)
    if status.finished:
        return fresh
    return fresh.but(retries=status.retries, retry_time=status.retry_time)
