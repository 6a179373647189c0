"""The states, substates and exit statuses of PBS Pro and OpenPBS, as OpenPBS's job.h lists them."""

from collections.abc import Mapping
from dataclasses import replace

from jobferry.api.status import Reason
from jobferry.backends.scheduler.pbs_family import states
from jobferry.backends.scheduler.pbs_family.records import index_in, number
from jobferry.lifecycle.evidence import Observation, Stage

STATES: states.States = {
    **states.STATES,
    "B": (Stage.RUNNING, None),
    "U": (Stage.SUSPENDED, None),
    "F": (Stage.ENDED, None),
    "X": (Stage.ENDED, None),
}
VERDICTS: states.Verdicts = {
    **states.VERDICTS,
    -10: (Reason.START_ERROR, "the user or group is invalid on the node"),
    -11: (Reason.PREEMPTED, "the job was to be run again"),
    **dict.fromkeys([-12, -15], (Reason.PREEMPTED, "the job was checkpointed and stopped")),
    **dict.fromkeys([-13, -23], (Reason.START_ERROR, "the user's credentials failed")),
    **dict.fromkeys([-14, -20], (Reason.NODE_LOST, "the connection to a node failed")),
    **dict.fromkeys([-16, -17, -22], (Reason.START_ERROR, "a hook refused the job or failed")),
    **dict.fromkeys([-18, -19], (Reason.CANCELLED, "a hook ended the job")),
    -21: (Reason.START_ERROR, "the node's folders are not secure"),
    **dict.fromkeys([-24, -25], (Reason.ERROR, "over its ncpus")),
    -26: (Reason.OOM_KILLED, "over its vmem"),
    -27: (Reason.OOM_KILLED, "over its mem"),
    -28: (Reason.DEADLINE_EXCEEDED, "over its cput"),
    -29: (Reason.DEADLINE_EXCEEDED, "over its walltime"),
    -30: (Reason.START_ERROR, "a node could not join the job"),
}

_PROVISIONING, _DELETED, _FINISHED, _FAILED = 71, 91, 92, 93


def observation(native_id: str, values: Mapping[str, str]) -> Observation | None:
    """Turn a job's attributes into an observation, or None if the record says nothing of its job."""
    # Where the server keeps no record of an ended element, it shows the array's, with that exit status.
    if index_in(native_id) is not None and values["job_state"] in ("X", "F") and "array_index" not in values:
        return None
    seen, substate = states.observation(native_id, values, STATES), number(values.get("substate"))
    if seen.stage is Stage.RUNNING and substate == _PROVISIONING:
        return replace(seen, stage=Stage.WAITING, reason=Reason.STARTING)
    # A job that has moved to another server stays in M, and only its substate shows its end.
    if seen.stage is not Stage.ENDED and (seen.native_state, substate) != ("M", _FINISHED):
        return seen
    status = number(values.get("Exit_status"))
    if status is None and substate not in (_DELETED, _FINISHED, _FAILED):
        return replace(seen, stage=Stage.UNKNOWN)
    seen = states.ended(seen, status, VERDICTS)
    if substate == _DELETED and seen.reason not in (Reason.OOM_KILLED, Reason.DEADLINE_EXCEEDED):
        return replace(seen, reason=Reason.CANCELLED)
    return replace(seen, reason=seen.reason or Reason.ERROR) if substate == _FAILED else seen
