"""What the operator keeps in memory about one job. All that matters is in its status and on the site."""

from dataclasses import dataclass, field

from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.job.attempts import LiveAttempts
from jobferry.controller.job.rows import ArrayRows
from jobferry.controller.job.snapshots import Snapshots
from jobferry.controller.job.tasks import TaskReviser
from jobferry.dispatch.errands import Errand
from jobferry.dispatch.postings import PendingPosting
from jobferry.dispatch.worker import BackendWorker
from jobferry.kube.work_queue import Priority

FIRST_REQUEUE = 1.0


@dataclass(slots=True)
class Progress:
    """Holds what one reconcile of an unfinished job leaves for the next."""

    attempts: LiveAttempts
    array_rows: ArrayRows
    snapshots: Snapshots
    reviser: TaskReviser | None = None
    """Only an array has one."""
    not_before: float = 0
    """The earliest time for the next reconcile, on the steady clock."""
    requeue_after: float = FIRST_REQUEUE
    """How long to wait before looking again for an object that the job names and that is missing."""
    ignore_own_write: bool = False
    """The write of status that is under way calls for no further reconcile."""


@dataclass(slots=True)
class Cleanup:
    """Tracks how far the removal of a job's folders has come. Its keys for folders are `Placement.where`."""

    pending: dict[str, tuple[BackendWorker, Errand]] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)
    announced: set[str] = field(default_factory=set)
    write_again_at: float = 0
    """When to try again to put an expired job's status in the journal, on the steady clock."""

    def is_news(self, cause: str) -> bool:
        """True the first time that it is asked about a cause, so that each gets one Event."""
        first = cause not in self.announced
        self.announced.add(cause)
        return first

    def call_off(self) -> None:
        """Take back the errands that the workers have not carried out yet."""
        for worker, errand in self.pending.values():
            worker.call_off(errand)
        self.pending.clear()


@dataclass(slots=True)
class JobState:
    """Holds what the reconciler remembers about one job, for as long as the job is in the cache."""

    uid: str
    on_backend_change: Priority | None = None
    """How soon to reconcile it when a backend changes. None if no backend can affect it any more."""
    progress: Progress | None = None
    """None before its first reconcile and once it has finished."""
    cleanup: Cleanup | None = None
    look_again_at: float | None = None
    """While the job is held by what the site's journal has: when to read that again, on the steady clock."""
    looks: dict[RunningBackend, Errand] = field(default_factory=dict)
    """The reads of journals that it has asked for outside a submission."""
    found_no_run: bool = False
    """Those reads have shown that it has nothing to adopt."""
    hold_announced: str = ""
    orphaning: dict[tuple[BackendWorker, str], Errand] = field(default_factory=dict)
    """The errands that it leaves as an orphan, by worker and folder. They outlast it."""
    postings: dict[str, tuple[BackendWorker, PendingPosting]] = field(default_factory=dict)
    """What this operator has sent to a ledger, by the attempts that the charge covers."""
    entry_asked: bool = False
    """Its status is of format 1, and this operator has asked for it to be put in the journal."""
    later_format_announced: bool = False
    closed: bool = False

    def stop_tracking(self) -> None:
        """Stop tracking the job's attempts, and drop its progress."""
        if self.progress:
            self.progress.attempts.stop()
        self.progress = None

    def stop_all_work(self) -> None:
        """Drop all that workers hold for the job, so that nothing more is done for it on a site."""
        self.stop_tracking()
        if self.cleanup:
            self.cleanup.call_off()

    def close(self) -> None:
        """Release the state for good, because the job is gone. A reconcile that is under way then stops."""
        self.stop_all_work()
        self.closed = True
