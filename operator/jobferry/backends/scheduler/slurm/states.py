"""Slurm's job states and reasons, as squeue(1) and the job state codes page list them."""

import re

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import signal_name
from jobferry.lifecycle.evidence import Observation, Stage

STATES: dict[str, tuple[Stage, Reason | None]] = {
    "PENDING": (Stage.WAITING, Reason.QUEUED),
    "EXPEDITING": (Stage.WAITING, Reason.QUEUED),
    "LAUNCH_FAILED": (Stage.WAITING, Reason.QUEUED),
    "RECONFIG_FAIL": (Stage.WAITING, Reason.QUEUED),
    "REQUEUED": (Stage.WAITING, Reason.QUEUED),
    "REQUEUE_FED": (Stage.WAITING, Reason.QUEUED),
    "CONFIGURING": (Stage.WAITING, Reason.STARTING),
    "POWER_UP_NODE": (Stage.WAITING, Reason.STARTING),
    "REQUEUE_HOLD": (Stage.WAITING, Reason.HELD),
    "RESV_DEL_HOLD": (Stage.WAITING, Reason.HELD),
    "SPECIAL_EXIT": (Stage.WAITING, Reason.HELD),
    "RUNNING": (Stage.RUNNING, None),
    "RESIZING": (Stage.RUNNING, None),
    "SIGNALING": (Stage.RUNNING, None),
    "UPDATE_DB": (Stage.RUNNING, None),
    # A sibling cluster of the federation has started it.
    "REVOKED": (Stage.RUNNING, None),
    "SUSPENDED": (Stage.SUSPENDED, None),
    "STOPPED": (Stage.SUSPENDED, None),
    "COMPLETING": (Stage.ENDING, None),
    "STAGE_OUT": (Stage.ENDING, None),
    "COMPLETED": (Stage.ENDED, None),
    "FAILED": (Stage.ENDED, Reason.ERROR),
    "OUT_OF_MEMORY": (Stage.ENDED, Reason.OOM_KILLED),
    "TIMEOUT": (Stage.ENDED, Reason.DEADLINE_EXCEEDED),
    "DEADLINE": (Stage.ENDED, Reason.DEADLINE_EXCEEDED),
    "CANCELLED": (Stage.ENDED, Reason.CANCELLED),
    "PREEMPTED": (Stage.ENDED, Reason.PREEMPTED),
    "NODE_FAIL": (Stage.ENDED, Reason.NODE_LOST),
    "BOOT_FAIL": (Stage.ENDED, Reason.NODE_LOST),
}

_HELD = re.compile(r"JobHeld|JobHoldMaxRequeue|ReservationDeleted|.*requeued.(in.)?held", re.IGNORECASE)
_UNSCHEDULABLE = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)"
    r"|(QOS|Account)NotAllowed|MaxMemPerLimit|(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin"
    r"|ReservationInvalid|Job's.(QOS|account).not.permitted"
)
# Slurm gives these for any failure or signal, so they explain nothing.
_EMPTY_REASONS = {"None", "NonZeroExitCode", "JobLaunchFailure", "TimeLimit", "OutOfMemory"}
_LAST_SIGNAL = 31


def observation(
    native_id: str, state: str, *, why: str = "", nodes: str = "", code: int | None = 0, signal: int = 0
) -> Observation:
    """Turn Slurm's state, reason and exit code into an observation."""
    stage, reason = STATES.get(state, (Stage.UNKNOWN, None))
    if stage is Stage.WAITING and _HELD.match(why):
        reason = Reason.HELD
    elif stage is Stage.WAITING and _UNSCHEDULABLE.match(why):
        reason = Reason.UNSCHEDULABLE
    # In the signal's place, 1 and larger numbers are error codes of Slurm's own. The job script traps HUP.
    killed = 1 < signal <= _LAST_SIGNAL
    explains = why not in _EMPTY_REASONS and stage is not Stage.RUNNING
    return Observation(
        stage=stage,
        native_id=native_id,
        native_state=state,
        reason=reason,
        detail=why if explains else "",
        node="" if nodes == "None assigned" else nodes,
        exit_code=128 + signal if killed else None if signal else code,
        signal=signal_name(signal) if killed else None,
    )
