"""What is known about an attempt, in terms that are the same on every backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto

from jobferry.api.status import Reason

NO_REPORT = "their staging was interrupted"


class Stage(Enum):
    WAITING = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    ENDING = auto()
    """The scheduler is tidying up, and its verdict is still to come."""
    ENDED = auto()
    ABSENT = auto()
    """A good listing lacks it, and so does accounting."""
    UNKNOWN = auto()
    """Listed in a state that no table has. It ends nothing."""


class Claim(Enum):
    FREE = auto()
    """Not known to be taken: the command may yet start."""
    HELD = auto()
    """The job that the observation is about took it."""
    SEALED = auto()
    """The operator took it, so the command never started and never will."""


@dataclass(frozen=True, kw_only=True)
class Staged:
    """What became of a job's outputs."""

    error: str | None = None
    results: Mapping[str, str] = field(default_factory=dict)
    under_way: bool = False


@dataclass(frozen=True, kw_only=True)
class Record:
    """The account of the command's end that was written beside it."""

    exit_code: int
    signal: str | None = None
    interrupted_by: str | None = None
    """A signal that told the job to stop, whatever the command made of it."""
    warned: bool = False
    """The command was told that its time was nearly up."""
    start_error: str | None = None
    input_error: str | None = None
    outputs: Staged | None = None
    started: datetime | None = None
    finished: datetime | None = None
    cpu_seconds: float | None = None
    max_memory: int | None = None
    """In bytes."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Observation:
    stage: Stage
    native_id: str | None = None
    native_state: str | None = None
    reason: Reason | None = None
    """Why it waits, or the scheduler's adverse verdict: `ERROR` for a plain failure, None for no fault."""
    detail: str = ""
    """The scheduler's own words."""
    node: str = ""
    exit_code: int | None = None
    signal: str | None = None
    claim: Claim = Claim.FREE
    record: Record | None = None
    purged: bool = False
    """Its folder went after it was submitted, so a seal does not show that it never started."""
    verdict_may_follow: bool = False
    """It is absent, but the site has accounting that may be behind or down."""
    reticent: bool = False
    """The scheduler would not say if it had ended the job, so a signal that the record shows counts."""
    instance: str | None = None
    """Set where the job cannot start until this value is saved in status."""
    gated: bool = False
    lapsed: bool = False
    """It was removed while it was still gated, so the attempt counts for nothing."""
    uncollected: bool = False
    """The command has ended, and its outputs wait for the operator's word."""
    privileged: bool | None = None


@dataclass(frozen=True)
class Refused:
    """It never ran, and asking again would not help."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Deferred:
    """It was not submitted, and may be later."""

    reason: Reason
    message: str
    own: bool = False
    """The cause may lie with this job alone, so no other waits behind it."""


@dataclass(frozen=True)
class Unclear:
    """The submission may or may not have landed."""

    message: str
    passing: bool = True
    """The cause is known to go away by itself, as a timeout does."""


Setback = Refused | Deferred | Unclear


@dataclass(frozen=True, kw_only=True, slots=True)
class Evidence:
    """All that has been learned since the operator began to follow the attempt's current submission."""

    setback: Setback | None = None
    observation: Observation | None = None
    sealed: bool = False
    listings: int = 0
    """How many good listings in a row have shown the observation's stage."""
    first_listed: float = 0
    last_listed: float = 0

    def listed(self, observation: Observation, now: float, began: float | None = None) -> "Evidence":
        """After a good listing, with times in seconds on any steady clock.

        The time that it took counts for nothing, since the operator may have been frozen in it.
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
        """After a failed poll, which restarts the clock."""
        return replace(self, listings=0)

    @property
    def time_matters(self) -> bool:
        """Whether seeing the same again can change a decision."""
        return self.observation is not None and self.observation.stage in (Stage.ABSENT, Stage.ENDED)

    def steady_for(self, seconds: float) -> bool:
        return self.listings >= 2 and self.last_listed - self.first_listed >= seconds

    def absent_for(self, seconds: float) -> bool:
        seen = self.observation
        return seen is not None and seen.stage is Stage.ABSENT and self.steady_for(seconds)
