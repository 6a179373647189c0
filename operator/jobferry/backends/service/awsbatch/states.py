"""AWS Batch's job states, and the words by which it explains an end."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from jobferry.api.status import Reason
from jobferry.backends.service.gated import instance_of
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import Claim, Observation, Record, Stage

STOP_REASON = "Cancelled by jobferry"
STATES: dict[str, tuple[Stage, Reason | None]] = {
    **dict.fromkeys(["SUBMITTED", "PENDING", "RUNNABLE"], (Stage.WAITING, Reason.QUEUED)),
    "STARTING": (Stage.WAITING, Reason.STARTING),
    "RUNNING": (Stage.RUNNING, None),
    "SUCCEEDED": (Stage.ENDED, None),
    "FAILED": (Stage.ENDED, Reason.ERROR),
}
_VERDICTS = {
    Reason.OOM_KILLED: "OutOfMemoryError",
    Reason.DEADLINE_EXCEEDED: "Job attempt duration exceeded timeout",
    # Batch says the same of any host that goes. On Spot capacity, that is a reclaimed instance.
    Reason.PREEMPTED: r"Host EC2.*(terminated|stopped)|Spot Task was interrupted",
    Reason.START_ERROR: "Cannot(Pull|Start|Create|Inspect)Container|ResourceInitializationError",
}


def observation(job: Object) -> Observation:
    """Turn an item of DescribeJobs into an observation."""
    if "status" not in job:
        return Observation(stage=Stage.UNKNOWN, native_state=f"job {job['jobId']} has no status")
    container, state = job.get("container", {}), job["status"]
    stage, reason = STATES.get(state, (Stage.UNKNOWN, None))
    said = "; ".join(filter(None, [job.get("statusReason"), container.get("reason")]))
    started = "startedAt" in job
    seen = Observation(
        stage=stage,
        native_id=job["jobId"],
        native_state=state,
        instance=instance_of(job["jobId"]),
        reason=Reason.UNSCHEDULABLE if stage is Stage.WAITING and "MISCONFIGURATION" in said else reason,
        detail=said,
        claim=Claim.HELD if started or stage in (Stage.RUNNING, Stage.ENDED) else Claim.FREE,
        privileged=container.get("privileged", False) if container else None,
    )
    if stage is not Stage.ENDED:
        return seen
    code = container.get("exitCode", 0 if state == "SUCCEEDED" else None)
    if state == "FAILED":
        # CancelJob and TerminateJob put their caller's words in the place of Batch's own.
        stopped = job.get("isCancelled") or job.get("isTerminated") or STOP_REASON in said
        known = (reason for reason, words in _VERDICTS.items() if re.search(words, said))
        seen = replace(seen, reason=next(known, Reason.CANCELLED if stopped else Reason.ERROR))
        if not (started or job.get("attempts") or container.get("taskArn") or code is not None):
            return replace(seen, claim=Claim.SEALED)
    if code is None or not 0 <= code < 256:
        return seen
    times = [
        datetime.fromtimestamp(job[key] // 1000, UTC) if key in job else None
        for key in ("startedAt", "stoppedAt")
    ]
    return replace(seen, exit_code=code, record=Record(exit_code=code, started=times[0], finished=times[1]))
