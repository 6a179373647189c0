"""LSF's job states and termination reasons."""

import re

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import signal_name
from jobferry.lifecycle.evidence import Observation, Stage

STATES: dict[str, tuple[Stage, Reason | None]] = {
    "PEND": (Stage.WAITING, Reason.QUEUED),
    "WAIT": (Stage.WAITING, Reason.QUEUED),
    "PROV": (Stage.WAITING, Reason.STARTING),
    "PSUSP": (Stage.WAITING, Reason.HELD),
    "RUN": (Stage.RUNNING, None),
    "USUSP": (Stage.SUSPENDED, None),
    "SSUSP": (Stage.SUSPENDED, None),
    # The host is out of reach, and may come back.
    "UNKWN": (Stage.UNKNOWN, None),
    # It was killed while its host was out of reach, and stays so for as long as the host does.
    "ZOMBI": (Stage.ENDED, Reason.NODE_LOST),
    "EXIT": (Stage.ENDED, Reason.ERROR),
    **dict.fromkeys(["DONE", "PDONE", "PERR", "POST_DONE", "POST_ERR"], (Stage.ENDED, None)),
}

_KEYWORDS = {
    Reason.OOM_KILLED: "MEMLIMIT SWAP SWAPLIMIT",
    Reason.DEADLINE_EXCEEDED: "RUNLIMIT CPULIMIT DEADLINE",
    Reason.CANCELLED: "OWNER ADMIN FORCE_OWNER FORCE_ADMIN REQUEUE_OWNER REQUEUE_ADMIN BUCKET_KILL"
    " ORPHAN_SYSTEM CHKPNT",
    Reason.PREEMPTED: "PREEMPT WINDOW LOAD RC RC_RECLAIM REQUEUE_RC MC_RECALL",
    Reason.NODE_LOST: "ZOMBIE REMOVE_HUNG_JOB SLURM",
}
TERMINATIONS = {f"TERM_{word}": reason for reason, words in _KEYWORDS.items() for word in words.split()}
"""Any other keyword is a plain failure."""


def observation(
    native_id: str,
    state: str,
    *,
    why: str = "",
    hosts: tuple[str, ...] = (),
    code: int | None = None,
    signal: int | None = None,
) -> Observation:
    """Turn LSF's state and its termination or pending reason into an observation."""
    stage, reason = STATES.get(state, (Stage.UNKNOWN, None))
    keyword = re.search(r"\bTERM_[A-Z_]+", why) if stage is Stage.ENDED else None
    if keyword:
        reason = TERMINATIONS.get(keyword[0], Reason.ERROR)
    elif reason is Reason.QUEUED and re.search("never ?satisfied", why):
        reason = Reason.UNSCHEDULABLE
    # A host is named once for each slot, or as 4*host.
    names = dict.fromkeys(host.rpartition("*")[2].strip() for host in hosts)
    return Observation(
        stage=stage,
        native_id=native_id,
        native_state=state,
        reason=reason,
        detail="" if stage is Stage.RUNNING else " ".join(why.split()).rstrip(";.")[:400],
        node=",".join(name for name in names if name not in ("", "-"))[:400],
        exit_code=128 + signal if signal else code,
        signal=signal_name(signal) if signal else None,
        # A job that LSF has told to stop is DONE if it then exits 0.
        hides_kill_reason=stage is Stage.ENDED and not keyword,
    )
