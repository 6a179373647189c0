"""The status of an array. Its size depends on how many tasks are in the scheduler, not on how many exist."""

from datetime import datetime

from pydantic import Field

from jobferry.api import indexes as sets
from jobferry.api.attempt import Attempt, Footprint, Placement
from jobferry.api.indexes import Indexes, SparseIndexes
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
    failed_keys: list[str] | None = None
    """The keys of the first 50 that failed, if the array has a key."""
    record: str | None = None
    """Where every failed attempt is listed: a file on the site, or a selector for ConfigMaps."""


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


class Batch(Model):
    """Tasks that were recorded together. Each has a position in it, from 0, in the order of the indexes.

    A batch with `slots` holds allocations in place of tasks, and has no indexes.
    """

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
    cpus: int | None = None
    """The CPUs that were asked for, on all nodes together."""
    footprint: Footprint | None = None
    """What else was asked for."""
    given_name: str | None = None
    """The name that an option gave to the job, by which accounting is searched for it."""
    pack: str | None = None
    """The queue on the site through which packed tasks reach the allocations that suit them."""
    slots: int | None = None
    """How many tasks each of these allocations runs at once."""
    refusal: Failure | None = None
    """Why no allocation is to be had for these retries, which fail once they have been taken back."""

    @property
    def is_packed(self) -> bool:
        """True if its tasks run inside allocations, so that no scheduler sees them."""
        return bool(self.pack and not self.slots)

    def indexes_at(self, positions: int) -> int:
        return sets.at(self.indexes, positions)

    def shared_attempt(self, placement: Placement) -> Attempt:
        """Return what the attempts of its tasks have in common, under the batch's own token."""
        return Attempt(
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
            cpus=self.cpus,
            footprint=self.footprint,
            given_name=self.given_name,
        )

    def attempts(self, placement: Placement) -> dict[int, Attempt]:
        """Return, by position, the attempt of each task that has not ended. A packed batch is one attempt."""
        shared = self.shared_attempt(placement)
        if self.is_packed:
            return {0: shared}
        instances = iter((self.instances or "").split(","))
        return {
            position: shared.but(token=self.token.task(position), instance=next(instances, None) or None)
            for position in sets.members(self.live)
        }


class Setbacks(Model):
    """Counts the allocations that have ended badly, so that a site is not flooded with further ones."""

    idle: int = 0
    """How often in a row all have ended without starting a task that waited."""
    failed: int = 0
    """How often in a row one has failed without a task."""
    until: datetime | None = None
    """When the next may be submitted."""


class Cohort(Model):
    """Tasks that are to be submitted again."""

    indexes: Indexes
    """The tasks."""
    retries: list[int] = Field(default_factory=list)
    """How many retries each rule has granted to each of them."""
    due: datetime | None = None
    """When their pause ends."""


class Reset(Model):
    """Tasks whose results stopped counting at one moment. The tasks that follow them must run again too."""

    revision: int
    """That moment, in seconds since 1970. It rises with each reset."""
    indexes: Indexes
    """The tasks."""


class ArrayState(Model):
    """All that the operator needs to resume an array.

    Sets of numbers are ranges, or `z:` and a bit for each number, lowest first, in zlib and base64.
    """

    total: int
    """The number of indexes that the run has given out."""
    id: Token | None = None
    """Tells this array from that of any other run."""
    key: str | None = None
    """The column that identifies a row. A key keeps its index for the whole run."""
    source: str | None = None
    """With a key: digests of the fields that the rows were last read by, and of `retryId` at that time."""
    rerun: str | None = None
    """Digests of the `spec.rerunTasks` that was last carried out, and of one that a sync may put back."""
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
    skipped: SparseIndexes = 0
    """The tasks before the cursor whose turn is still to come."""
    unmet: SparseIndexes = 0
    """The tasks that get no turn, since their counterpart has failed or does not exist."""
    dropped: SparseIndexes = 0
    """The indexes whose rows have been removed."""
    stale: SparseIndexes = 0
    """The tasks that have been reset, until their live attempt has ended and their folder is set aside."""
    resets: list[Reset] | None = None
    """The latest resets, oldest first. The first stands for all before it."""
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
    packed: bool | None = None
    """Tasks have been packed, so one that has written nothing may have no folder."""
    setbacks: Setbacks | None = None
    """What has gone wrong with the latest allocations."""

    @property
    def task_batches(self) -> list[Batch]:
        return [batch for batch in self.batches if not batch.slots]

    @property
    def allocations(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.slots]

    @property
    def live(self) -> int:
        """The indexes that may be in the scheduler."""
        return sum(batch.indexes_at(batch.live) for batch in self.batches)

    @property
    def accepted(self) -> int:
        """The live indexes that have reached the site."""
        return sum(batch.indexes_at(batch.accepted) for batch in self.batches)

    @property
    def started(self) -> int:
        """The live indexes that have started."""
        return sum(batch.indexes_at(batch.started) for batch in self.batches)

    @property
    def live_count(self) -> int:
        return sum(batch.live.bit_count() for batch in self.task_batches)

    @property
    def places(self) -> int:
        """How many jobs it may have in the scheduler."""
        return sum(batch.live.bit_count() for batch in self.batches if not batch.is_packed)

    @property
    def waiting(self) -> int:
        """The indexes that wait in a cohort to be submitted again."""
        return sum(cohort.indexes for cohort in self.cohorts)

    @property
    def untried(self) -> int:
        """The indexes whose turn is still to come."""
        return self.remaining & (~sets.below(self.cursor) | self.skipped) & ~self.live & ~self.unmet

    @property
    def failed(self) -> int:
        """The indexes that have failed for good, or whose counterpart has."""
        return self.remaining & ~(self.untried | self.live | self.waiting)

    @property
    def succeeded(self) -> int:
        return sets.below(self.total) & ~self.remaining & ~self.dropped

    def by_state(self) -> dict[str, int]:
        """Return the indexes in each state that a list of tasks shows. A task is in exactly one."""
        left, found = sets.below(self.total) & ~(self.dropped & ~self.live), {}
        for name, bits in (
            ("Succeeded", self.succeeded),
            ("DependencyFailed", self.unmet),
            ("Failed", self.failed),
            ("Running", self.started),
            ("Queued", self.live),
            ("Pending", -1),
        ):
            found[name], left = left & bits, left & ~bits
        return found

    @property
    def revision(self) -> int | None:
        """When tasks were last reset."""
        return self.resets[-1].revision if self.resets else None
