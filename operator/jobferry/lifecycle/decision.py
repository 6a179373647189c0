"""What the lifecycle is told about a backend, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from jobferry.api.attempt import PastAttempt, Placement
from jobferry.api.status import JobStatus
from jobferry.lifecycle.evidence import Deferred, Refused


@dataclass(frozen=True, kw_only=True)
class BackendView:
    """The backend of the job's live attempt or, without one, the backend that its spec asks for."""

    placement: Placement
    noun: str
    """What it calls a job, such as "Slurm job"."""
    accounting_delay: float
    obstacle: Refused | Deferred | None = None
    """Why the job cannot be submitted there now."""
    work_dir: str | None = None
    time_limit: float | None = None
    memory: str | None = None
    most_time: float | None = None
    most_memory: str | None = None
    """The backend's limits, past which no retry grows."""
    room: int = 1
    """How many more tasks this job may have there now."""
    max_jobs: int = 1
    superseded: bool = False
    """The job is pinned to it, but its spec no longer leads there."""
    overflows: bool = False
    """The job has waited too long there, and a later member of its pool has a place for it."""
    task_count: int = 0
    rows: str | None = None
    """The size of the job's array and the digest of its rows, where there is no obstacle."""
    record: str | None = None
    """Where an array's failures are listed."""


class Action(Enum):
    """Asked for again on every pass until the evidence changes, so each is safe to repeat."""

    SUBMIT = auto()
    ADMIT = auto()
    """Let the recorded instance start."""
    COLLECT = auto()
    """Have the outputs of a command that has ended staged."""
    WITHDRAW = auto()
    """Seal the claim, and cancel only if that succeeds."""
    CANCEL = auto()
    """Seal the claim, and cancel whoever holds it."""
    CLEAN_UP = auto()
    """Remove the job's folders, then its finalizer."""
    DELETE = auto()
    EXPIRE = auto()
    """Remove the job's folders and pods, and keep the object."""


@dataclass(frozen=True)
class Decision:
    status: JobStatus
    action: Action | None = None
    """To be taken only once the status is saved."""
    task_actions: Mapping[str, Action] = field(default_factory=dict)
    """The same for an array, by token."""
    failures: tuple[tuple[PastAttempt, str], ...] = ()
    """The attempts of an array that this status is the first to count as failed, with their messages."""
    wake: datetime | None = None
    """When time alone will change the decision."""
    wants: int = 0
    """How many tasks wait for room on the backend."""
