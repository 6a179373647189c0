"""The status of a BatchJob: what people read, and all that the operator needs to resume."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import Field, model_validator

from jobferry.api.attempt import Attempt, PastAttempt, Placement, Privileged
from jobferry.api.charges import Charge
from jobferry.api.formats import FORMAT, with_charge, with_origin
from jobferry.api.lineage import Lineage
from jobferry.api.meta import Condition
from jobferry.api.schema import Model
from jobferry.api.tasks import ArrayState, Tasks
from jobferry.api.token import Token
from jobferry.api.versions import Reruns, Snapshot, UpstreamRun


class Phase(StrEnum):
    """The stage that a job has reached."""

    PENDING = "Pending"
    QUEUED = "Queued"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Reason(StrEnum):
    """Why a job waits or how it ended. The endings come last, from COMPLETED on."""

    BACKEND_NOT_FOUND = "BackendNotFound"
    BACKEND_NOT_READY = "BackendNotReady"
    MISSING_REFERENCE = "MissingReference"
    THROTTLED = "Throttled"
    WAITING_FOR_DEPENDENCY = "WaitingForDependency"
    RETRY_BACKOFF = "RetryBackoff"
    SUBMITTING = "Submitting"
    QUEUED = "Queued"
    STARTING = "Starting"
    UNSCHEDULABLE = "Unschedulable"
    HELD = "Held"

    RUNNING = "Running"

    COMPLETED = "Completed"
    ERROR = "Error"
    OOM_KILLED = "OOMKilled"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    CANCELLED = "Cancelled"
    PREEMPTED = "Preempted"
    NODE_LOST = "NodeLost"
    LOST = "Lost"
    REJECTED = "Rejected"
    UNSUPPORTED = "Unsupported"
    PRIVILEGED_DENIED = "PrivilegedDenied"
    START_ERROR = "StartError"
    STAGING_FAILED = "StagingFailed"
    QUEUE_TIMEOUT = "QueueTimeout"
    DEPENDENCY_FAILED = "DependencyFailed"


class Requested(Model):
    """The most that any attempt of a run asked for."""

    cpus: int | None = None
    """CPUs, on all nodes together."""
    memory: str | None = None
    """Memory per node."""
    time_limit: str | None = None
    """The time limit."""


class Usage(Model):
    """The time and memory that a run has used, over all of its attempts and tasks that have ended."""

    wall_time: str | None = None
    """The sum of the times from a command's start to its end."""
    cpu_time: str | None = None
    """The sum of user and system time, where the backend measures it."""
    max_memory: str | None = None
    """The highest peak of memory on a node, where the backend measures it."""
    attempts: int | None = None
    """How many attempts it covers, if more than one."""
    longest_time: str | None = None
    """The wall time of the longest of them, if there are several."""
    requested: Requested | None = None
    """The most that they asked for."""
    cpu_milliseconds: int | None = None
    """Internal. `cpuTime` before it is rounded, so that short tasks add up."""


class JobStatus(Model):
    """The state of a BatchJob. The fields marked Internal are the operator's own."""

    phase: Phase | None = None
    """Pending (not yet submitted), Queued, Running, Suspended, Succeeded or Failed."""
    reason: str | None = None
    """Why the job waits or how it ended, as one word."""
    message: str | None = None
    """Why the job waits or how it ended, as a sentence, with the scheduler's own words."""
    exit_code: int | None = None
    """0 only on success, 128+n after signal n, and 255 for a failure with no known code."""
    signal: str | None = None
    """The signal that ended the command, where that is known."""
    privileged: Privileged | None = None
    """What was asked for, and what was given."""
    backend: str | None = None
    """The backend's name, or `pod` for a pod that runs without one."""
    overflowed_from: list[str] | None = None
    """The members of its pool that it has left, or is leaving, since it waited too long there."""
    simulated: bool | None = None
    """True if a backend of type simulated made this status up, and so nothing ran."""
    native_id: str | None = None
    """The scheduler's id for the job, or the pod's name."""
    native_state: str | None = None
    """The state as the scheduler names it."""
    nodes: list[str] | None = None
    """The nodes that the latest attempt runs or ran on, where the scheduler names them."""
    estimated_start_time: datetime | None = None
    """When the scheduler expects a queued job to start. A small change of that is not shown."""
    work_dir: str | None = None
    """The folder that the command runs in."""
    submit_time: datetime | None = None
    """When the attempt was handed to the backend."""
    start_time: datetime | None = None
    """When the command started."""
    finish_time: datetime | None = None
    """When the job ended."""
    usage: Usage | None = None
    """What the run has used."""
    results: dict[str, str] | None = None
    """The text of the outputs that have a `result` name."""
    log_tail: str | None = None
    """The last 2 KiB of a failed job's streams, with the values of Secrets masked."""
    run: int | None = None
    """Counts from 1, and rises with each change to what runs, and when a `fromJob` runs again."""
    snapshot: Snapshot | None = None
    """The script, the ConfigMap values and the rows that this run keeps to."""
    upstreams: list[UpstreamRun] | None = None
    """The run of each `fromJob` that this run has read."""
    outdated_by: list[str] | None = None
    """Those of them that have begun a new run since."""
    attempts: list[PastAttempt] | None = None
    """The last ten attempts of this run that ended, oldest first. Of an array, those that failed."""
    tasks: Tasks | None = None
    """An array's progress."""
    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    conditions: list[Condition] = Field(default_factory=list)
    """Reconciling, Stalled and Ready for Flux; Complete, Failed and Finished for `kubectl wait`."""
    format_version: int = 1
    """Internal. The version of this status; absent means 1. An operator leaves an unknown one alone."""
    began_in: int | None = None
    """Internal. The format that this run began in, if that is before 3. Its script keeps that meaning."""
    attempt: Attempt | None = None
    """Internal. The latest attempt. The operator resumes from it."""
    array: ArrayState | None = None
    """Internal. The state of an array's tasks. The operator resumes from it."""
    lineage: Lineage | None = None
    """Internal. The submissions that have led to this status, to compare with the site's journal."""
    charges: list[Charge] | None = None
    """Internal. For each backend, what the site's ledger may still lack, or without one all that was used."""
    retries: list[int] | None = None
    """Internal. How many retries each rule has granted."""
    retry_time: datetime | None = None
    """Internal. When the pause before the next attempt ends."""
    work_hash: str | None = None
    """Internal. A digest of the fields that said what runs, when the run began."""
    settings_hash: str | None = None
    """Internal. A digest of the fields that said how it runs, when the attempt began."""
    retry_hash: str | None = None
    """Internal. The same digest without `queueTimeout`, where the spec has one."""
    reruns: Reruns | None = None
    """Internal. The ids that `jobferry rerun` has set. A sync from Git that undoes them runs nothing."""
    leftovers: list[Placement] | None = None
    """Internal. Where earlier attempts left a folder, which is dealt with when the job is deleted."""
    secrets_version: str | None = None
    """Internal. A digest of the versions of the Secrets that the first attempt in its folder was given."""
    reads: list[str] | None = None
    """Internal. The jobs whose folders this one's links lead to, by the start of their UIDs."""
    undelivered: list[int] | None = None
    """The latest runs whose outputs were not all delivered. Their folders outlive the job."""
    expired: bool | None = None
    """The time to live has passed: the job's pods are gone, and its folder is no longer its own."""
    expiries: int | None = None
    """Internal. How often the job has expired, so that no folder's name is used twice."""

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return with_charge(with_origin(stored)) if isinstance(stored, dict) else stored

    def in_this_format(self) -> "JobStatus":
        """Return the status as this release writes it. One that is never written again keeps its format."""
        return self.but(format_version=FORMAT)

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def held_by_journal(self) -> bool:
        return bool(self.lineage and self.lineage.held)

    @property
    def live_attempt(self) -> Attempt | None:
        """The latest attempt, or None once the job has finished."""
        return None if self.finished else self.attempt

    @property
    def live_tokens(self) -> list[Token]:
        """The token of the live attempt, or those of an array's live batches."""
        if self.array:
            return [batch.token for batch in self.array.batches]
        return [self.live_attempt.token] if self.live_attempt else []

    @property
    def latest_placement(self) -> Placement | None:
        """Where the latest attempt or the array was submitted, even if it has ended."""
        latest = self.attempt or self.array
        return latest.placement if latest else None

    @property
    def works_in_own_folder(self) -> bool:
        """True if the working folder is one that jobferry has made, and not one that the job names."""
        return any((self.work_dir or "").startswith(f"{place.folder}/") for place in self.folders)

    @property
    def final_entry(self) -> Placement | None:
        """Where the journal has the final status of a job that has expired, until the job is deleted."""
        if self.lineage:
            return self.lineage.expired_at
        return self.latest_placement if self.expired else None

    @property
    def pinned(self) -> Placement | None:
        """The placement where some of the job may still be queued or running, if any."""
        if self.array and self.array.batches:
            return self.array.placement
        return self.live_attempt.placement if self.live_attempt else None

    @property
    def folders(self) -> list[Placement]:
        """Every place where the job may have a folder."""
        latest = [] if self.expired else [one.placement for one in (self.attempt, self.array) if one]
        return list(
            {place.where: place for place in [*(self.leftovers or []), *latest] if place.folder}.values()
        )
