"""What Kueue reads from a pod, and what it leaves on one."""

from jobferry.api.meta import Metadata
from jobferry.api.status import Reason
from jobferry.kube.client import Object

STOP_CONDITION = "TerminationTarget"
"""Kueue sets it, and then deletes the pod."""

_PREFIX = "kueue.x-k8s.io/"
_QUEUE_LABEL = f"{_PREFIX}queue-name"
_LABELS = (_QUEUE_LABEL, f"{_PREFIX}priority-class", f"{_PREFIX}max-exec-time-seconds")
_STOPS = {
    "WorkloadDeleted": Reason.CANCELLED,
    "WorkloadEvictedDueToDeactivated": Reason.CANCELLED,
    "WorkloadEvictedDueToDeactivatedDueToMaximumExecutionTimeExceeded": Reason.DEADLINE_EXCEEDED,
    "WorkloadEvictedDueToNodeFailures": Reason.NODE_LOST,
}


def labels(job: Metadata) -> dict[str, str]:
    """Return the job's Kueue labels, for its pod. Without them the pod would bypass the queue."""
    return {name: job.labels[name] for name in _LABELS if name in job.labels}


def wait(pod: Object, gates: list[str]) -> tuple[Reason, str] | None:
    """Say why Kueue holds a pod back, or return None if it does not."""
    if f"{_PREFIX}admission" in gates:
        queue = pod["metadata"].get("labels", {}).get(_QUEUE_LABEL)
        place = f"from queue {queue}" if queue else f"and it has no label {_QUEUE_LABEL}"
        return Reason.QUEUED, f"Kueue has not admitted it {place}"
    if f"{_PREFIX}topology" in gates:
        return Reason.QUEUED, "Kueue has admitted it, and has yet to place it"
    return None


def stop(condition: Object) -> tuple[Reason, str]:
    why = condition.get("reason", "")
    return _STOPS.get(why, Reason.PREEMPTED), f"Kueue stopped it, {why}: {condition.get('message', '')}"
