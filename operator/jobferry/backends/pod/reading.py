"""What a pod's status says about its attempt."""

from dataclasses import replace
from datetime import datetime, timedelta

from jobferry.api.status import Reason
from jobferry.backends.pod import kueue, staging
from jobferry.backends.pod.manifest import CONTAINER, GATE
from jobferry.jobscript.records import parse_report
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import NO_REPORT, Claim, Observation, Record, Stage, Staged

_DISRUPTIONS = {
    "DeletionByTaintManager": Reason.NODE_LOST,
    "DeletionByPodGC": Reason.NODE_LOST,
}
_POD_REASONS = {
    "DeadlineExceeded": Reason.DEADLINE_EXCEEDED,
    "Evicted": Reason.PREEMPTED,
    "Preempting": Reason.PREEMPTED,
    "Terminated": Reason.NODE_LOST,
    "NodeShutdown": Reason.NODE_LOST,
    "NodeLost": Reason.NODE_LOST,
}
_CONTAINER_REASONS = {
    "OOMKilled": Reason.OOM_KILLED,
    "StartError": Reason.START_ERROR,
    "ContainerCannotRun": Reason.START_ERROR,
}
_FETCHING = "its inputs are being fetched"
_USUAL_WAITS = ("ContainerCreating", "PodInitializing")
# The kubelet moves deletionTimestamp to just after the container's end, so only a clear gap shows that
# the container ended first.
_DELETION_GAP = timedelta(seconds=60)
# How long past its grace period a pod may stay unconfirmed before its node counts as dead.
_SILENCE = timedelta(seconds=60)


def observe(pod: Object, now: datetime) -> Observation:
    """Turn a pod's status into an observation of its attempt."""
    status, container = pod.get("status", {}), _named(pod.get("status", {}).get("containerStatuses", []))
    state = container.get("state", {})
    seen = Observation(
        stage=Stage.WAITING,
        native_id=pod["metadata"]["name"],
        native_state=status.get("phase", "Pending"),
        node=pod["spec"].get("nodeName", ""),
        instance=pod["metadata"]["uid"],
        privileged=bool(_named(pod["spec"]["containers"]).get("securityContext", {}).get("privileged")),
    )
    deleted = _time(pod["metadata"].get("deletionTimestamp"))
    # An injected sidecar can keep the pod running after the command has ended, but the pod's own verdict
    # on a failure comes only with its phase.
    outputs = _named(status.get("containerStatuses", []), staging.OUTPUTS)
    staged = not _named(pod["spec"]["containers"], staging.OUTPUTS) or "terminated" in outputs.get(
        "state", {}
    )
    finished_alone = "terminated" in state and len(pod["spec"]["containers"]) > 1 and staged
    if seen.native_state in ("Succeeded", "Failed") or finished_alone:
        return _with_staging(_ended(seen, pod, container, deleted), pod)
    if deleted and (not seen.node or now > deleted + _SILENCE):
        reason, detail = _disruption(status, deleted) or (Reason.CANCELLED, "the pod was deleted")
        if seen.node:
            detail += ", and its node has not confirmed that it stopped"
        claim = Claim.HELD if seen.node else Claim.SEALED
        return replace(seen, stage=Stage.ENDED, reason=reason, detail=detail, claim=claim)
    if "running" in state or "terminated" in state:
        told = staging.COLLECT_ANNOTATION in pod["metadata"].get("annotations", {})
        uncollected = "terminated" in state and not (staged or told)
        return replace(
            seen, stage=Stage.RUNNING, native_state="Running", claim=Claim.HELD, uncollected=uncollected
        )
    inputs = _named(status.get("initContainerStatuses", []), staging.INPUTS).get("state", {})
    reason, detail = _wait(pod, inputs.get("waiting") or state.get("waiting", {}))
    detail = _FETCHING if "running" in inputs else detail
    return replace(seen, reason=reason, detail=detail, gated=GATE in pod["spec"].get("schedulingGates", []))


def only_sidecars_remain(pod: Object) -> bool:
    """True if the command and its staging have ended, and an injected container keeps the pod alive."""
    status = pod.get("status", {})
    ended = {one["name"] for one in status.get("containerStatuses", []) if "terminated" in one["state"]}
    unfinished = {one["name"] for one in pod["spec"]["containers"]} - ended
    alive = status.get("phase") not in ("Succeeded", "Failed")
    return alive and bool(unfinished) and not unfinished & {CONTAINER, staging.OUTPUTS}


def has_succeeded(pod: Object) -> bool:
    """True if the pod has succeeded, or would have without its sidecars."""
    status = pod.get("status", {})
    end = _named(status.get("containerStatuses", [])).get("state", {}).get("terminated", {})
    return status.get("phase") == "Succeeded" or (end.get("exitCode") == 0 and only_sidecars_remain(pod))


def command_has_succeeded(pod: Object) -> bool:
    """True if the command has ended with 0, and not because it was warned or its pod is being deleted."""
    end = _named(pod.get("status", {}).get("containerStatuses", [])).get("state", {}).get("terminated", {})
    stopped = "deletionTimestamp" in pod["metadata"]
    return end.get("exitCode") == 0 and not (_record(end).warned or stopped)


def can_be_taken_back(seen: Observation) -> bool:
    """True if the pod's command has certainly not started.

    The kubelet reports a start after the fact, so a pod that is on its way may be running already.
    """
    on_its_way = seen.node and seen.stage is Stage.WAITING and seen.detail in ("", _FETCHING)
    return seen.claim is not Claim.HELD and not on_its_way


def _wait(pod: Object, waiting: Object) -> tuple[Reason, str]:
    """Return the reason and the detail for a pod whose command has not started."""
    if waiting and waiting.get("reason") not in _USUAL_WAITS:
        why, message = waiting.get("reason", ""), waiting.get("message", "")
        missing = why == "CreateContainerConfigError" and ("not found" in message or "find key" in message)
        return Reason.MISSING_REFERENCE if missing else Reason.STARTING, f"{why}: {message}"
    if others := [gate["name"] for gate in pod["spec"].get("schedulingGates", []) if gate != GATE]:
        return kueue.wait(pod, others) or (Reason.HELD, f"scheduling gate {', '.join(others)}")
    scheduled = _condition(pod.get("status", {}), "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        return Reason.UNSCHEDULABLE, scheduled.get("message", "")
    return Reason.STARTING, ""


def _ended(seen: Observation, pod: Object, container: Object, deleted: datetime | None) -> Observation:
    """Complete the observation of a pod whose command has ended."""
    status, state = pod["status"], container.get("state", {})
    end = state.get("terminated", {})
    # A container that was lost or never confirmed as stopped has no end, but may show that it had begun.
    had_begun = "running" in state or "terminated" in container.get("lastState", {})
    started, finished = _time(end.get("startedAt")), _time(end.get("finishedAt"))
    # The kubelet invents a status for a container that it cannot find, and dates a failed start to 1970.
    ran = bool(started and started.year > 1970 and end.get("reason") != "ContainerStatusUnknown")
    undisturbed = ran and deleted and finished and finished + _DELETION_GAP < deleted
    verdict: tuple[Reason | None, str]
    if end.get("reason") in _CONTAINER_REASONS:
        verdict = (
            _CONTAINER_REASONS[end["reason"]],
            ": ".join(filter(None, [end["reason"], end.get("message")])),
        )
    elif status.get("reason") and status["phase"] == "Failed":
        # Any other reason, such as OutOfcpu, is the kubelet's refusal to run the pod.
        reason = _POD_REASONS.get(status["reason"], Reason.ERROR if ran else Reason.START_ERROR)
        verdict = reason, f"{status['reason']}: {status.get('message', '')}"
    elif not undisturbed and (disruption := _disruption(status, deleted)):
        verdict = disruption
    elif deleted and not undisturbed:
        verdict = Reason.CANCELLED, "the pod was deleted"
    elif not ran:
        verdict = (Reason.NODE_LOST if end or had_begun else Reason.START_ERROR), end.get("message", "")
    else:
        verdict = (Reason.ERROR if end["exitCode"] else None), ""
    code = end.get("exitCode") if ran or end.get("reason") in _CONTAINER_REASONS else None
    # Only the kubelet can tell that nothing started. It does not know that of a container it has lost.
    lost_track = verdict[0] is Reason.NODE_LOST
    return replace(
        seen,
        stage=Stage.ENDED,
        reason=verdict[0],
        detail=verdict[1],
        exit_code=code,
        claim=Claim.HELD if ran or had_begun or lost_track else Claim.SEALED,
        record=_record(end) if ran else None,
    )


def _with_staging(seen: Observation, pod: Object) -> Observation:
    """Add what the containers that stage inputs and outputs have reported."""

    def ending(statuses: str, name: str) -> Object:
        found: Object = _named(pod["status"].get(statuses, []), name).get("state", {}).get("terminated", {})
        return found

    inputs = ending("initContainerStatuses", staging.INPUTS)
    if inputs.get("exitCode") and seen.reason is Reason.START_ERROR:
        report = parse_report(inputs.get("message", ""))
        detail = (
            report and report.error
        ) or f"{staging.INPUTS} ended: {inputs.get('reason')} {inputs.get('message', '')}"
        return replace(seen, reason=Reason.STAGING_FAILED, detail=detail)
    if not (seen.record and _named(pod["spec"]["containers"], staging.OUTPUTS)):
        return seen
    outputs = parse_report(ending("containerStatuses", staging.OUTPUTS).get("message", ""))
    return replace(seen, record=replace(seen.record, outputs=outputs or Staged(error=NO_REPORT)))


def _record(end: Object) -> Record:
    """Read the exit record from a container's terminated state."""
    ours, _, start_error = end.get("message", "").partition(": ")
    return Record(
        exit_code=end["exitCode"],
        start_error=start_error if ours == "jobferry" else None,
        warned=ours.strip() == "jobferry-warned",
        started=_time(end.get("startedAt")),
        finished=_time(end.get("finishedAt")),
    )


def _disruption(status: Object, deleted: datetime | None) -> tuple[Reason, str] | None:
    target, stop = _condition(status, "DisruptionTarget"), _condition(status, kueue.STOP_CONDITION)
    if target.get("status") != "True":
        # Kueue's mark alone stops nothing, so a pod that was not deleted has ended by itself.
        return kueue.stop(stop) if deleted and stop.get("status") == "True" else None
    why = target.get("reason", "")
    return _DISRUPTIONS.get(why, Reason.PREEMPTED), f"{why}: {target.get('message', '')}"


def _condition(status: Object, kind: str) -> Object:
    return next((found for found in status.get("conditions", []) if found["type"] == kind), {})


def _named(containers: list[Object], name: str = CONTAINER) -> Object:
    return next((found for found in containers if found["name"] == name), {})


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
