"""Reduces each object to the little that the page lists. There can be many, so no model is built."""

from datetime import datetime
from typing import NamedTuple

from jobferry.api import names
from jobferry.kube.client import Object

_MESSAGE_LENGTH = 120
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
    privileged: bool
    tasks: list[int] | None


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
        backend_kind=placement.get("kind") or spec.get("backendKind", ""),
        native_id=status.get("nativeId", ""),
        created=_epoch(metadata.get("creationTimestamp")),
        started=_epoch(status.get("startTime")),
        finished=_epoch(status.get("finishTime")),
        attempt=status.get("attempt", {}).get("number", 0),
        privileged=status.get("privileged", {}).get("granted", False),
        tasks=[tasks[name] for name in _TASK_COUNTS] if tasks else None,
    )


def backend_card(body: Object) -> Object:
    """Reduce a backend of either kind to what its card shows."""
    spec, status = body["spec"], body.get("status", {})
    ready: Object = next((one for one in status.get("conditions", []) if one["type"] == "Ready"), {})
    return {
        "type": spec["type"],
        "host": spec.get("ssh", {}).get("host"),
        "default": body["metadata"].get("annotations", {}).get(names.DEFAULT_ANNOTATION) == "true",
        "allowPrivileged": spec.get("allowPrivileged", False),
        "ready": ready.get("status", "Unknown"),
        "reason": ready.get("reason", "NoStatus"),
        "message": ready.get("message", "No operator has looked at it yet"),
        "version": status.get("version"),
        "capacity": status.get("capacity"),
    }


def _epoch(time: str | None) -> int | None:
    return int(datetime.fromisoformat(time).timestamp()) if time else None
