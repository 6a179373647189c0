"""Torque's states and exit statuses, as its pbs_job.h lists them."""

from collections.abc import Mapping
from dataclasses import replace

from jobferry.api.status import Reason
from jobferry.backends.scheduler.pbs_family import states
from jobferry.backends.scheduler.pbs_family.records import number
from jobferry.lifecycle.evidence import Observation, Stage

STATES: states.States = {**states.STATES, "C": (Stage.ENDED, None)}
VERDICTS: states.Verdicts = {
    **states.VERDICTS,
    -8: (Reason.START_ERROR, "the node could not run the job's shell"),
    -9: (Reason.START_ERROR, "the node could not open the job's output"),
    -10: (Reason.OOM_KILLED, "over its memory limit"),
    -11: (Reason.DEADLINE_EXCEEDED, "over its walltime"),
    -12: (Reason.DEADLINE_EXCEEDED, "over its cput"),
    -13: (Reason.START_ERROR, "the node could not make the job's cgroups"),
    # Torque shows a user no other sign of qdel. The server also gives it to a job whose dependency failed.
    271: (Reason.CANCELLED, "terminated"),
}


def observation(native_id: str, values: Mapping[str, str]) -> Observation:
    """Turn a job's attributes into an observation."""
    seen = states.observation(native_id, values, STATES)
    if seen.stage is not Stage.ENDED:
        return seen
    # Every job has this attribute, after its exit status. Without it, what else is missing means nothing.
    if "fault_tolerant" not in values:
        return replace(seen, stage=Stage.UNKNOWN)
    seen = states.ended(seen, number(values.get("exit_status")), VERDICTS)
    # A site can choose an exit status for jobs that are deleted in the queue. By default they have none.
    if seen.reason in (None, Reason.ERROR) and not values.keys() & {"exec_host", "start_time", "session_id"}:
        return replace(seen, reason=Reason.CANCELLED)
    return seen
