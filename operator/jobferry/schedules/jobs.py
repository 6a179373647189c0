"""Builds a schedule's jobs, and reads from them what the schedule needs to know."""

from dataclasses import dataclass
from datetime import datetime

from jobferry.api import names
from jobferry.api.status import Reason
from jobferry.kube.client import Object

_OBSTACLES = (
    Reason.BACKEND_NOT_FOUND,
    Reason.BACKEND_NOT_READY,
    Reason.MISSING_REFERENCE,
    Reason.UNSCHEDULABLE,
)


@dataclass(frozen=True, kw_only=True)
class Member:
    """One job that has a schedule's label."""

    name: str
    uid: str
    version: str
    created: str
    owners: tuple[str, ...]
    result: str | None
    """Succeeded or Failed, once it has ended under its current spec."""
    finished: datetime | None
    obstacle: str | None
    """The reason of a job that cannot start as things are."""
    gated_for: datetime | None
    """Its tick, for as long as it waits to be confirmed as that tick's one job."""
    is_cancelled: bool
    is_deleted: bool

    @classmethod
    def of(cls, body: Object) -> "Member":
        metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
        is_deleted = "deletionTimestamp" in metadata
        is_current = is_deleted or status.get("observedGeneration") == metadata["generation"]
        gate = metadata.get("annotations", {}).get(names.GATED_ANNOTATION) if spec.get("suspend") else None
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            created=metadata["creationTimestamp"],
            owners=tuple(owner["uid"] for owner in metadata.get("ownerReferences", [])),
            result=status["phase"] if is_current and "exitCode" in status else None,
            finished=_time(status.get("finishTime")),
            obstacle=status["reason"] if status.get("reason") in _OBSTACLES else None,
            gated_for=_time(gate),
            is_cancelled=spec.get("cancel", False),
            is_deleted=is_deleted,
        )


def _time(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text or "").astimezone()
    except (ValueError, OverflowError):
        return None


def from_template(schedule: Object, time: datetime) -> Object:
    """Build a job of this CronBatchJob that sees `time` as its scheduled time. It has no name yet."""
    own, template = schedule["metadata"], schedule["spec"]["jobTemplate"]
    given = template.get("metadata", {})
    owner = {"apiVersion": names.API_VERSION, "kind": names.SCHEDULE, "name": own["name"], "uid": own["uid"]}
    metadata = {
        "labels": given.get("labels", {}) | {names.SCHEDULE_LABEL: own["name"]},
        "annotations": given.get("annotations", {}) | {names.SCHEDULED_ANNOTATION: time.isoformat()},
        "ownerReferences": [owner | {"controller": True}],
    }
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.JOB,
        "metadata": metadata,
        "spec": template["spec"],
    }


def gated(schedule: Object, tick: datetime) -> Object:
    """Build a tick's job, which is suspended until the schedule's status has its UID."""
    job = from_template(schedule, tick)
    job["metadata"]["name"] = f"{schedule['metadata']['name']}-{int(tick.timestamp()) // 60}"
    job["metadata"]["annotations"][names.GATED_ANNOTATION] = tick.isoformat()
    return job | {"spec": job["spec"] | {"suspend": True}}


def ungating(schedule: Object, job: Member) -> Object:
    """Build the patch that lets a gated job start."""
    return {
        "metadata": {"uid": job.uid, "annotations": {names.GATED_ANNOTATION: None}},
        "spec": {"suspend": schedule["spec"]["jobTemplate"]["spec"].get("suspend")},
    }
