"""Writes the state of a job in the terms of a pod's status."""

import re
from dataclasses import dataclass
from datetime import datetime

from jobferry.api import names
from jobferry.api.status import JobStatus, Reason
from jobferry.kube.client import Object
from jobferry.lifecycle.conditions import one_line
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE
from jobferry.virtual_nodes.node_objects import stamp

_ID_PREFIX = "jobferry://"
# A podFailurePolicy can tell these from a failure of the command.
_DISRUPTIONS = (Reason.PREEMPTED, Reason.NODE_LOST)
# A job's advice names its own fields, and a pod's user needs those of the pod.
_POD_FIELDS = {
    "spec.resources": "spec.containers[0].resources",
    "spec.timeLimit": f"the annotation {names.GROUP}/time-limit",
    "spec.queue": f"the annotation {names.GROUP}/queue",
    "spec.account": f"the annotation {names.GROUP}/account",
}
_JOB_FIELD = re.compile("|".join(map(re.escape, _POD_FIELDS)))


@dataclass(frozen=True)
class State:
    """What a pod is to show. It waits until it has `started`, and is over once it has an exit code."""

    reason: str
    message: str
    exit_code: int | None = None
    started: datetime | None = None
    finished: datetime | None = None
    last_words: str | None = None
    """The termination message."""

    @classmethod
    def of(cls, status: JobStatus, last_words: str | None = None) -> "State":
        reason = status.reason or Reason.SUBMITTING
        message = _JOB_FIELD.sub(lambda found: _POD_FIELDS[found[0]], status.message or "")
        # Apptainer says so why it could not start the command.
        last = (status.log_tail or "").rstrip().rpartition("\n")[2]
        if status.exit_code == UNKNOWN_EXIT_CODE and last.startswith("FATAL:   "):
            message = one_line(f"{message}. {last}")
        code = status.exit_code if status.finished else None
        return cls(reason, message, code, status.start_time, status.finish_time, last_words)

    @classmethod
    def failure(cls, reason: str, message: str) -> "State":
        return cls(reason, one_line(message), UNKNOWN_EXIT_CODE)


def is_over(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def recorded_job(pod: Object) -> str:
    """Return the UID of the one job that may run for this pod, or nothing. Users cannot edit a status."""
    return str(_container(pod).get("containerID", "")).removeprefix(_ID_PREFIX)


def time_left(pod: Object, now: datetime) -> float | None:
    """Return the seconds until a running pod's deadline, if it has one."""
    deadline, since = pod["spec"].get("activeDeadlineSeconds"), _running_since(pod)
    return deadline - (now - datetime.fromisoformat(since)).total_seconds() if deadline and since else None


def _running_since(pod: Object) -> str | None:
    return str(_container(pod).get("state", {}).get("running", {}).get("startedAt", "")) or None


def _container(pod: Object) -> Object:
    return next(iter(pod.get("status", {}).get("containerStatuses", [])), {})


def showing(pod: Object, state: State, job_uid: str, now: datetime) -> Object:
    """Return the pod's status with this state, in the form in which the API server stores it."""
    before, identity = pod.get("status", {}), {"containerID": _ID_PREFIX + job_uid} if job_uid else {}
    # A pod never goes back to Pending, although a scheduler can put its job back in the queue.
    since = _running_since(pod) or (state.started and stamp(state.started))
    why = {"reason": str(state.reason)} | ({"message": state.message} if state.message else {})
    if state.exit_code is not None:
        phase = "Failed" if state.exit_code else "Succeeded"
        words = state.last_words or (state.message if state.exit_code else "")
        times = {
            "startedAt": stamp(state.started) if state.started else since,
            "finishedAt": stamp(state.finished or now),
        }
        ending = {"exitCode": state.exit_code, "reason": why["reason"], **times, **identity}
        current: Object = {"terminated": ending | ({"message": words} if words else {})}
    elif since:
        phase, current = "Running", {"running": {"startedAt": since}}
    else:
        phase, current = "Pending", {"waiting": why}
    runs = phase == "Running"
    common = {"imageID": "", "lastState": {}, "ready": runs, "restartCount": 0, "started": runs, **identity}
    # A later edit of the image does not reach the job.
    image = _container(pod).get("image") if recorded_job(pod) else None
    containers = [
        {"name": one["name"], "image": image or one["image"], "state": current, **common}
        for one in pod["spec"]["containers"]
    ]
    holding = {"Initialized": True, "ContainersReady": runs, "Ready": runs}
    holding |= {"DisruptionTarget": True} if phase == "Failed" and state.reason in _DISRUPTIONS else {}
    # While it runs, only an outage is worth a word.
    is_quiet = phase == "Succeeded" or (runs and state.reason == Reason.RUNNING)
    return {
        **{name: value for name, value in before.items() if name not in ("reason", "message")},
        **({} if is_quiet else {name: text for name, text in why.items() if name == "message" or not runs}),
        "phase": phase,
        "startTime": before.get("startTime") or stamp(now),
        "conditions": _conditions(before.get("conditions", []), holding, now),
        "containerStatuses": containers,
    }


def _conditions(before: list[Object], holding: dict[str, bool], now: datetime) -> list[Object]:
    conditions = {one["type"]: one for one in before}
    for kind, holds in holding.items():
        if conditions.get(kind, {}).get("status") != str(holds):
            times = {"lastProbeTime": None, "lastTransitionTime": stamp(now)}
            conditions[kind] = {"type": kind, "status": str(holds), **times}
    return list(conditions.values())
