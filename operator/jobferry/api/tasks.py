"""The status of an array. Its size depends on how many tasks are in the scheduler, not on how many exist."""

from datetime import datetime

from pydantic import Field

from jobferry.api import indexes as sets
from jobferry.api.attempt import Attempt, Placement
from jobferry.api.indexes import Indexes
from jobferry.api.schema import Model
from jobferry.api.token import Token


class Tasks(Model):
    """How many of an array's tasks are in each state."""

    total: int
    """All of the array's tasks."""
    succeeded: int
    """Those that succeeded."""
    failed: int
    """Those that failed for good."""
    running: int
    """Those that have started, and not ended."""
    queued: int
    """Those that wait in the scheduler."""
    pending: int
    """Those that are not in the scheduler, such as the ones that wait for a retry."""
    progress: str
    """Succeeded and total, such as 998/1000."""
    failed_indexes: str = ""
    """Such as 7,12-15. A long list ends with how many more there are."""
    record: str | None = None
    """Where every failed attempt is listed: a file on the site, or a selector for ConfigMaps."""


class Batch(Model):
    """Tasks that were recorded together. Each has a position in it, from 0, in the order of the indexes."""

    token: Token
    """With a dot and a position, it names a task's attempt."""
    indexes: Indexes
    """The tasks."""
    live: Indexes
    """The positions that have not ended."""
    accepted: Indexes = 0
    """The live positions that the scheduler has taken."""
    started: Indexes = 0
    """The live positions that have started."""
    instances: str | None = None
    """For each live position, the start of the UID of the one pod that may run, with commas between."""
    retries: list[int] | None = None
    """How many retries each rule has granted to each of the tasks."""
    submit_time: datetime
    """When it was handed to the backend."""
    submission: int | None = None
    """Rises from 1 when a submission has left no trace, and is made again."""
    unexplained_errors: int | None = None
    """How many submissions in a row failed with an error that jobferry does not know."""
    withdrawing: bool | None = None
    """What has not started is being taken back."""
    cancelling: bool | None = None
    """All of it is being ended."""
    adopted: bool | None = None
    """It comes from the site's journal, which does not say whether it was taken back later."""
    outdated: bool | None = None
    """It was submitted under earlier settings, so what fails is tried again."""
    time_limit: float | None = None
    """The time limit that was asked for, in seconds."""
    memory: str | None = None
    """The memory that was asked for."""
    given_name: str | None = None
    """The name that an option gave to the job, by which accounting is searched for it."""

    def attempts(self, placement: Placement) -> dict[int, Attempt]:
        """Return the attempt of each task that has not ended, by its position."""
        shared = Attempt(
            number=1 + sum(self.retries or ()),
            token=self.token,
            placement=placement,
            submission=self.submission or 1,
            unexplained_errors=self.unexplained_errors or 0,
            withdrawing=self.withdrawing,
            cancelling=self.cancelling,
            adopted=self.adopted,
            time_limit=self.time_limit,
            memory=self.memory,
            given_name=self.given_name,
        )
        instances = iter((self.instances or "").split(","))
        return {
            position: shared.but(token=self.token.task(position), instance=next(instances, None) or None)
            for position in sets.members(self.live)
        }


class Cohort(Model):
    """Tasks that are to be submitted again."""

    indexes: Indexes
    """The tasks."""
    retries: list[int] = Field(default_factory=list)
    """How many retries each rule has granted to each of them."""
    due: datetime | None = None
    """When their pause ends."""


class Failure(Model):
    """How one task of an array failed."""

    index: int = 0
    """The task."""
    token: Token | None = None
    """The token of its last attempt."""
    reason: str
    """How it ended."""
    message: str
    """The same for people."""
    exit_code: int
    """Its exit code."""
    signal: str | None = None
    """The signal that ended it."""


class ArrayState(Model):
    """All that the operator needs to resume an array.

    Sets of numbers are ranges, or `z:` and a bit for each number, lowest first, in zlib and base64.
    """

    total: int
    """The number of tasks."""
    rows: str | None = None
    """A digest of the rows. A ConfigMap that the job owns keeps them for the whole run."""
    numbers: str | None = None
    """A digest of the numbers that the script's directive gives to the tasks."""
    from_script: bool | None = None
    """That directive alone made the array, so its tasks share one working folder."""
    placement: Placement
    """Where all of the batches are."""
    remaining: Indexes
    """The tasks that have not succeeded."""
    cursor: int = 0
    """The remaining tasks from this index on have had no turn yet."""
    batches: list[Batch] = Field(default_factory=list)
    """What may be in the scheduler."""
    cohorts: list[Cohort] = Field(default_factory=list)
    """What waits for another turn."""
    failure: Failure | None = None
    """The failure of the task with the lowest index."""
    halted: Failure | None = None
    """Why no further task starts, such as a refusal."""
    scattered: bool | None = None
    """Tasks have succeeded in more than one place, so no folder has the files of all."""

    @property
    def live(self) -> int:
        """The indexes that may be in the scheduler."""
        return sets.of(
            index
            for batch in self.batches
            for position, index in enumerate(sets.members(batch.indexes))
            if batch.live >> position & 1
        )

    @property
    def live_count(self) -> int:
        return sum(batch.live.bit_count() for batch in self.batches)

    @property
    def waiting(self) -> int:
        """The indexes that wait in a cohort to be submitted again."""
        return sum(cohort.indexes for cohort in self.cohorts)

    @property
    def untried(self) -> int:
        """The indexes that have had no turn yet."""
        return self.remaining & ~sets.below(self.cursor) & ~self.live

    @property
    def failed(self) -> int:
        """The indexes that have failed for good."""
        return self.remaining & sets.below(self.cursor) & ~self.live & ~self.waiting
