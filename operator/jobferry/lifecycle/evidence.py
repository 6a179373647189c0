"""What is known about an attempt, in terms that are the same on every backend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from jobferry.api.status import JobStatus, Reason

NO_REPORT = "their staging was interrupted"


class Stage(Enum):
    """Says how far an attempt has got in its scheduler, in the same terms for every backend."""

    WAITING = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    ENDING = auto()
    """The scheduler is tidying up, and its verdict is still to come."""
    ENDED = auto()
    ABSENT = auto()
    """A good listing lacks it, and so does accounting."""
    UNKNOWN = auto()
    """It is listed in a state that jobferry does not know. That never ends an attempt."""


class Claim(Enum):
    """Says who has taken an attempt's claim, without which its command cannot start."""

    FREE = auto()
    """Not known to be taken: the command may yet start."""
    HELD = auto()
    """The job that the observation is about took it."""
    SEALED = auto()
    """The operator took it, so the command never started and never will."""


@dataclass(frozen=True, kw_only=True)
class Staged:
    """Reports how the staging of a job's outputs went."""

    error: str | None = None
    results: Mapping[str, str] = field(default_factory=dict)
    under_way: bool = False


@dataclass(frozen=True, kw_only=True)
class Record:
    """Holds what the job itself wrote down about how its command ended."""

    exit_code: int
    signal: str | None = None
    interrupted_by: str | None = None
    """A signal that told the job to stop, whatever the command made of it."""
    warned: bool = False
    """The command was told that its time was nearly up."""
    out_of_memory: bool = False
    """A step was killed for its memory, whatever the command did next."""
    lacks_submit_folder: bool = False
    """The script may need the folder that it used to be submitted from, and had a new one."""
    start_error: str | None = None
    input_error: str | None = None
    outputs: Staged | None = None
    started: datetime | None = None
    finished: datetime | None = None
    cpu_seconds: float | None = None
    max_memory: int | None = None
    """In bytes."""


@dataclass(frozen=True, kw_only=True)
class Allotment:
    """Holds what a scheduler's accounting says that a job was given, on all nodes together."""

    seconds: int | None
    """None until accounting has heard of the end."""
    cpus: int
    mebibytes: float
    gpus: int
    cpu_seconds: float = 0
    busy_gpus: float | None = None


class TaskEnd(NamedTuple):
    """Holds how a packed task has ended without success. It is parsed only once it is counted."""

    allocation: str
    is_interrupted: bool
    """Its allocation was told to stop, so the reason is that one's."""
    read: Callable[[], tuple[Record, Reason | None]]
    """Gives its record, and the worker's verdict if it has passed its time or memory."""


@dataclass(frozen=True, kw_only=True)
class PackNews:
    """Describes what has become of a batch of packed tasks. Its sets are of positions."""

    is_sealed: bool = False
    """No worker can claim further tasks."""
    is_bare: bool = False
    """It has no files, so it was never written or has been purged."""
    is_swept: bool = False
    """Nor has the job's folder a mark."""
    succeeded: int = 0
    failed: int = 0
    returned: int = 0
    """They never started, and now never will."""
    started: Mapping[str, int] = field(default_factory=dict)
    """By allocation, those that have started and have no result."""
    ends: Mapping[int, TaskEnd] = field(default_factory=dict, compare=False)
    """For each that has failed."""
    settled: frozenset[str] = frozenset()
    """The allocations that were over before this was read, and whose tasks are all accounted for."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Observation:
    """Describes what a backend saw of one attempt at one moment."""

    stage: Stage
    native_id: str | None = None
    native_state: str | None = None
    reason: Reason | None = None
    """Why it waits, or the scheduler's adverse verdict: `ERROR` for a plain failure, None for no fault."""
    detail: str = ""
    """The scheduler's own words."""
    node: str = ""
    """One name, or several with commas between, perhaps with ranges such as n[1-4]."""
    estimated_start: datetime | None = None
    cpu_seconds: float | None = field(default=None, compare=False)
    """What accounting has counted on all nodes, for a job that has ended."""
    step_cpu_seconds: float | None = None
    """What it has counted for the steps that the scheduler started, which the job's own record lacks."""
    max_memory: int | None = None
    """The peak on a node that accounting has seen, in bytes."""
    allotment: Allotment | None = None
    exit_code: int | None = None
    signal: str | None = None
    claim: Claim = Claim.FREE
    record: Record | None = None
    purged: bool = False
    """Its folder went after it was submitted, so a seal does not show that it never started."""
    verdict_may_follow: bool = False
    """It is absent, but the site has accounting that may be behind or down."""
    hides_kill_reason: bool = False
    """The scheduler would not say if it had ended the job, so a signal that the record shows counts."""
    instance: str | None = None
    """Set where the job cannot start until this value is saved in status."""
    gated: bool = False
    removed_while_gated: bool = False
    """It was removed while it was still gated, so the attempt counts for nothing."""
    uncollected: bool = False
    """The command has ended, and its outputs are not staged until the operator asks for that."""
    privileged: bool | None = None
    entry: "EarlierRun | None" = field(default=None, compare=False)
    """The job's entry in the site's journal, where the status may be from a backup."""
    pack: PackNews | None = None

    @property
    def is_live(self) -> bool:
        return self.stage in (Stage.WAITING, Stage.RUNNING, Stage.SUSPENDED)

    @property
    def is_garbled(self) -> bool:
        """True if the listing has a row for the job that cannot be read. `native_state` has that row."""
        return self.stage is Stage.UNKNOWN and self.native_id is None


@dataclass(frozen=True)
class Refused:
    """Says why a job was not submitted, where asking again would not help."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Retryable:
    """Says why a job has to wait, where a later submission may succeed."""

    reason: Reason
    message: str
    own: bool = False
    """The cause may lie with this job alone, so no other waits behind it."""


@dataclass(frozen=True)
class Ambiguous:
    """Describes a submission that failed in such a way that the scheduler may have the job all the same."""

    message: str
    transient: bool = True
    """The cause is known to go away by itself, as a timeout does."""
    refusal: str | None = None
    """Set if the error looks like a site's refusal. The job fails with it once a listing lacks the job."""


@dataclass(frozen=True, kw_only=True, eq=False)
class EarlierRun:
    """Holds one entry of a site's journal, from a job of the same namespace and name."""

    id: str
    """That of its lineage."""
    path: str
    name: str | None
    status: JobStatus | None
    """The job's name, and its status at its latest submission. Both are None if they cannot be read."""
    writer: str
    """The id of the backend that wrote it, which begins with that object's UID."""
    alive_at: datetime | None
    """When that backend last showed life. None once that has stopped."""


@dataclass(frozen=True)
class Found:
    """Says that nothing was submitted, since the site's journal may know a run that the status does not."""

    runs: tuple[EarlierRun, ...]


SubmitError = Refused | Retryable | Ambiguous | Found


@dataclass(frozen=True, kw_only=True, slots=True)
class Evidence:
    """Holds all that the operator has learned since it began to track the attempt's current submission."""

    submit_error: SubmitError | None = None
    observation: Observation | None = None
    sealed: bool = False
    listings: int = 0
    """How many good listings in a row have shown the observation's stage."""
    first_listed: float = 0
    last_listed: float = 0

    def listed(self, observation: Observation, now: float, began: float | None = None) -> "Evidence":
        """Return the evidence with a good listing added, which was asked for at `began` and arrived at `now`.

        Times are seconds on any steady clock. The time that the listing took does not count towards
        `steady_for`, since the operator may have been frozen during it.
        """
        unbroken = self.listings and self.observation and self.observation.stage is observation.stage
        return replace(
            self,
            observation=observation,
            sealed=self.sealed or observation.claim is Claim.SEALED,
            listings=self.listings + 1 if unbroken else 1,
            first_listed=self.first_listed if unbroken else now,
            last_listed=now if began is None else began,
        )

    def interrupted(self) -> "Evidence":
        """Return the evidence after a failed poll, which restarts the count of listings in a row.

        An ambiguous submit error just before the failure was probably no refusal, so it stops counting as
        one.
        """
        submit_error = (
            replace(self.submit_error, refusal=None)
            if isinstance(self.submit_error, Ambiguous)
            else self.submit_error
        )
        return replace(self, listings=0, submit_error=submit_error)

    @property
    def is_listed(self) -> bool:
        """True if the latest listing has shown the job waiting or running."""
        seen = self.observation
        return bool(self.listings and seen and seen.stage in (Stage.WAITING, Stage.RUNNING))

    @property
    def time_matters(self) -> bool:
        """True if a later listing can change a decision even though it shows the same."""
        return self.observation is not None and self.observation.stage in (Stage.ABSENT, Stage.ENDED)

    def steady_for(self, seconds: float) -> bool:
        """True if two or more good listings in a row have shown the same stage for at least `seconds`."""
        return self.listings >= 2 and self.last_listed - self.first_listed >= seconds

    def absent_for(self, seconds: float) -> bool:
        """True if two or more good listings in a row have lacked the job for at least `seconds`."""
        seen = self.observation
        return seen is not None and seen.stage is Stage.ABSENT and self.steady_for(seconds)
