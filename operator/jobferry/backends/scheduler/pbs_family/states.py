"""The states and exit statuses on which the family agrees."""

import re
from collections.abc import Mapping
from dataclasses import replace

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import signal_name
from jobferry.lifecycle.evidence import Observation, Stage

States = Mapping[str, tuple[Stage, Reason | None]]
Verdicts = Mapping[int, tuple[Reason, str]]
"""What the exit statuses that are no exit codes mean."""

STATES: States = {
    "Q": (Stage.WAITING, Reason.QUEUED),
    "W": (Stage.WAITING, Reason.QUEUED),
    "T": (Stage.WAITING, Reason.QUEUED),
    "H": (Stage.WAITING, Reason.HELD),
    "R": (Stage.RUNNING, None),
    "S": (Stage.SUSPENDED, None),
    "E": (Stage.ENDING, None),
}
VERDICTS: Verdicts = {
    **dict.fromkeys([-1, -2, -3], (Reason.START_ERROR, "the node could not start the job")),
    **dict.fromkeys([-4, -5, -6], (Reason.NODE_LOST, "the node's daemon was restarted")),
    -7: (Reason.START_ERROR, "the restart from a checkpoint failed"),
}

_SIGNALLED = 256
_LAST_SIGNAL = 64
# What is requested, available and there in total. It changes with every other job.
_AMOUNTS = re.compile(r" \(R: [^()]*\)")


def observation(native_id: str, values: Mapping[str, str], states: States) -> Observation:
    """Read a job's state, comment and node from its attributes, by a table of states."""
    state, comment = values["job_state"], values.get("comment", "")[:400]
    stage, reason = states.get(state, (Stage.UNKNOWN, None))
    if reason is Reason.QUEUED and comment.startswith("Can Never Run"):
        reason = Reason.UNSCHEDULABLE
    elif stage is Stage.WAITING:
        comment = _AMOUNTS.sub("", comment)
    hosts = re.findall(r"(?:^|\+)([^/+]+)/", values.get("exec_host", ""))
    used = re.fullmatch("([0-9]{1,9}):([0-9]{2}):([0-9]{2})", values.get("resources_used.cput", ""))
    return Observation(
        stage=stage,
        native_id=native_id,
        native_state=state,
        reason=reason,
        detail="" if stage in (Stage.RUNNING, Stage.ENDING) else comment,
        node=",".join(dict.fromkeys(hosts))[:2000],
        cpu_seconds=int(used[1]) * 3600 + int(used[2]) * 60 + int(used[3]) if used else None,
    )


def ended(seen: Observation, status: int | None, verdicts: Verdicts) -> Observation:
    """Complete an observation with the job's exit status.

    Where the status gives no verdict, the job's own record may still show a signal.
    """
    seen = replace(seen, stage=Stage.ENDED, reason=Reason.ERROR if status else None, hides_kill_reason=True)
    if status is None:
        return seen
    if 0 <= status < _SIGNALLED:
        return replace(seen, exit_code=status)
    if 0 < (signal := status - _SIGNALLED) <= _LAST_SIGNAL:
        seen = replace(seen, exit_code=128 + signal, signal=signal_name(signal))
    reason, option_spec = verdicts.get(status, (Reason.ERROR, ""))
    words = f"exit status {status}: {option_spec}" if option_spec else f"exit status {status}"
    return replace(seen, reason=reason, detail="; ".join(filter(None, [seen.detail, words])))
