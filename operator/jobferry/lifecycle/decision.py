"""What the lifecycle is told about a backend, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from jobferry.api.attempt import Footprint, PastAttempt, Placement
from jobferry.api.status import JobStatus, Reason
from jobferry.api.token import Token
from jobferry.api.versions import Snapshot, UpstreamRun
from jobferry.lifecycle.evidence import Refused, Retryable

PACK_MARGIN = 60
"""How much longer than a task's time limit an allocation's must be, in seconds."""


@dataclass(frozen=True)
class Packing:
    """Describes the allocations of a packed array, with the defaults and its parallelism applied."""

    allocations: int
    slots: int
    time_limit: float


@dataclass(frozen=True, kw_only=True)
class BackendView:
    """Tells the lifecycle what it needs to know about a job's backend.

    That is the backend of the job's live attempt or, without one, the backend that its spec asks for.
    """

    placement: Placement
    noun: str
    """What it calls a job, such as "Slurm job"."""
    accounting_delay: float
    obstacle: Refused | Retryable | None = None
    """Why the job cannot be submitted there now."""
    work_dir: str | None = None
    time_limit: float | None = None
    memory: str | None = None
    cpus: int | None = None
    footprint: Footprint | None = None
    given_name: str | None = None
    """The name that an option gives to the job."""
    most_time: float | None = None
    most_memory: str | None = None
    """The backend's limits, past which no retry grows."""
    room: int = 1
    """How many more tasks this job may have there now."""
    max_jobs: int = 1
    has_journal: bool = False
    """Each submission first looks on the site for a run that the status does not know."""
    has_ledger: bool = False
    superseded: bool = False
    """The job is pinned to it, but its spec no longer leads there."""
    overflows: bool = False
    """The job has waited too long there, and a later member of its pool has a place for it."""
    task_count: int = 0
    rows: str | None = None
    """The size of the job's array and the digest of its rows, where there is no obstacle.

    A script's directive can make an array, so the spec alone does not tell whether the job is one.
    """
    parallelism: int | None = None
    """The most tasks at once that the script's array directive allows."""
    numbers: str | None = None
    """A digest of the numbers that this directive gives to the tasks."""
    array_from_script: bool = False
    packing: Packing | None = None
    record: str | None = None
    """Where an array's failures are listed."""
    secrets_version: str | None = None
    """The version of the Secrets that an attempt would be given now."""
    reads: tuple[str, ...] = ()
    """The jobs whose folders an attempt would link to now, as in `status.reads`."""
    snapshot: Snapshot | None = None
    upstreams: tuple[UpstreamRun, ...] = ()
    """The snapshot and the other jobs' runs that an attempt would be given now."""

    @property
    def awaits_input(self) -> bool:
        """True if a job that an input comes from has not ended as required."""
        return self.obstacle is not None and self.obstacle.reason is Reason.WAITING_FOR_DEPENDENCY


@dataclass(frozen=True, kw_only=True)
class TaskView:
    """Tells the lifecycle about an array's rows, and about the arrays that it follows."""

    keys: Sequence[str] = ()
    """By index, if the array has a key."""
    ready: int = -1
    """The set of tasks that may start."""
    wait: Retryable | None = None
    """Why the others may not."""
    is_current: bool = True
    """False while the rows that the spec asks for cannot be read, so that the array must not finish."""
    why_unmet: str = ""
    """Why the first of the tasks in `unmet` gets no turn."""
    upstreams: tuple[UpstreamRun, ...] = ()
    """The arrays that `ready` goes by, for an array that has not begun."""

    def key(self, index: int) -> str | None:
        return self.keys[index] if index < len(self.keys) else None


class Action(Enum):
    """Names what the lifecycle asks the controller to do for a job.

    It is asked for again in every reconcile until the evidence changes, so each action is safe to repeat.
    """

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
    """Keep or remove the job's folders, and then remove its finalizer."""
    DELETE = auto()
    EXPIRE = auto()
    """Remove the job's folders and pods, and keep the object."""


@dataclass(frozen=True)
class Decision:
    """Holds the lifecycle's answer: a job's next status, what to do, and when to reconcile it again."""

    status: JobStatus
    action: Action | None = None
    """To be taken only once the status is saved."""
    task_actions: Mapping[Token, Action] = field(default_factory=dict)
    """The actions for an array's tasks, by token. They too wait until the status is saved."""
    failures: tuple[tuple[PastAttempt, str], ...] = ()
    """The attempts of an array that this status is the first to count as failed, with their messages."""
    wake: datetime | None = None
    """When time alone will change the decision."""
    wants: int = 0
    """How many tasks wait for room on the backend."""
