"""Reduces each object to the little that the page lists. There can be many jobs, so they get no model."""

from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from jobferry.api import names
from jobferry.api.backend import BatchBackend
from jobferry.api.meta import Condition
from jobferry.client import diagnosis
from jobferry.kube.client import Object

_MESSAGE_LENGTH = 120
_NODES = 8
_TASK_COUNTS = ("total", "succeeded", "failed", "running", "queued")


class JobRow(NamedTuple):
    """One job as the page's list shows it. It is sent as a JSON array, and the field names only once."""

    version: str
    phase: str
    reason: str
    message: str
    exit_code: int | None
    backend: str
    backend_kind: str
    native_id: str
    created: int | None
    started: int | None
    finished: int | None
    attempt: int
    privileged: str
    """granted, requested or nothing."""
    tasks: list[int] | None
    asked_backend: str
    """What the spec names, which may be a pool."""
    asked_kind: str
    needs: list[str]
    schedule: str
    expected: int | None
    nodes: str
    deleting: bool


def key_of(body: Object) -> str:
    return f"{body['metadata'].get('namespace', '')}/{body['metadata']['name']}"


def job_row(body: Object) -> JobRow:
    """Reduce a BatchJob to its row in the list."""
    metadata, spec, status = body["metadata"], body.get("spec", {}), body.get("status", {})
    placement = (status.get("attempt") or status.get("array") or {}).get("placement", {})
    message, tasks = status.get("message", ""), status.get("tasks")
    return JobRow(
        version=metadata["resourceVersion"],
        phase=status.get("phase", "Pending"),
        reason=status.get("reason", ""),
        message=message if len(message) <= _MESSAGE_LENGTH else f"{message[:_MESSAGE_LENGTH]}…",
        exit_code=status.get("exitCode"),
        backend=status.get("backend") or spec.get("backend", ""),
        backend_kind=(placement["kind"] or "None") if placement else "",
        native_id=status.get("nativeId", ""),
        created=_epoch(metadata.get("creationTimestamp")),
        started=_epoch(status.get("startTime")),
        finished=_epoch(status.get("finishTime")),
        attempt=_attempt(status),
        privileged="granted"
        if status.get("privileged", {}).get("granted")
        else "requested"
        if spec.get("privileged")
        else "",
        tasks=[tasks[name] for name in _TASK_COUNTS] if tasks else None,
        asked_backend=spec.get("backend", ""),
        asked_kind=spec.get("backendKind", ""),
        needs=sorted(
            {
                *(one["name"] for one in spec.get("dependsOn", [])),
                *filter(None, (one.get("fromJob") for one in spec.get("inputs", []))),
            }
        ),
        schedule=metadata.get("labels", {}).get(names.SCHEDULE_LABEL, ""),
        expected=_epoch(status.get("estimatedStartTime")),
        nodes=" ".join(status.get("nodes", [])[:_NODES]),
        deleting="deletionTimestamp" in metadata,
    )


def _attempt(status: Object) -> int:
    """Return the number of the latest attempt, or between two that of the next. An array has none."""
    if "attempt" in status:
        return int(status["attempt"]["number"])
    past = [] if "array" in status else status.get("attempts", [])
    return int(past[-1]["number"]) + ("exitCode" not in status) if past else 0


def schedule_row(body: Object) -> Object:
    """Reduce a CronBatchJob to its row in the table of schedules."""
    spec, status, ready = body["spec"], body.get("status", {}), _ready(body)
    return {
        "schedule": spec["schedule"],
        "timeZone": spec.get("timeZone", "UTC"),
        **{name: ready[name] for name in ("status", "reason", "message")},
        "last": _epoch(status.get("lastScheduleTime")),
        "succeeded": _epoch(status.get("lastSuccessfulTime")),
        "next": _epoch(status.get("nextScheduleTime")),
    }


def _ready(body: Object) -> Object:
    unseen = {"status": "Unknown", "reason": "NoStatus", "message": "No operator has looked at it yet"}
    found = (one for one in body.get("status", {}).get("conditions", []) if one["type"] == "Ready")
    return {"message": ""} | next(found, unseen)


def backend_card(body: Object) -> Object:
    """Reduce a backend of either kind to what its card shows."""
    spec, status, ready = body["spec"], body.get("status", {}), _ready(body)
    return {
        "type": spec["type"],
        "host": spec.get("ssh", {}).get("host"),
        "default": body["metadata"].get("annotations", {}).get(names.DEFAULT_ANNOTATION) == "true",
        "allowPrivileged": spec.get("allowPrivileged", False),
        "ready": ready["status"],
        "reason": ready["reason"],
        "message": ready["message"],
        "remedy": _remedy(body, ready) if ready["status"] == "False" else None,
        "members": spec.get("pool", {}).get("members"),
        "version": status.get("version"),
        "capacity": status.get("capacity"),
    }


def _remedy(backend: Object, ready: Object) -> str | None:
    """Return what `jobferry doctor` would advise."""
    try:
        return diagnosis.remedy_for(BatchBackend.model_validate(backend), Condition.model_validate(ready))
    except ValidationError:
        return None


def _epoch(time: str | None) -> int | None:
    return int(datetime.fromisoformat(time).timestamp()) if time else None
