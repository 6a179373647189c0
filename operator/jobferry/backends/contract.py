"""What the controller may ask of a backend.

Every call takes a list of attempts, is safe to repeat, and raises `BackendError` when the backend as a whole
does not answer.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from jobferry.api import units
from jobferry.api.attempt import PastAttempt
from jobferry.api.backend import BackendSpec, BatchBackend, Capacity, QueueLimits
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.errors import BackendError
from jobferry.jobscript.ledger import Ledger
from jobferry.jobscript.reading import FileReader, Piece
from jobferry.kube.cache import Cache
from jobferry.kube.client import Api, Object
from jobferry.lifecycle.evidence import Found, Observation, Stage, SubmitError
from jobferry.metrics import Meter
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences
from jobferry.transport.allowed_hosts import AllowedHosts
from jobferry.transport.base import Transport
from jobferry.transport.restraint import Restraint

# Long enough to spread the cost of a login shell, and short enough that ids show up promptly.
SUBMISSIONS_PER_CALL = 50
DEFAULT_CLUSTER_NAME = "k8s"
INSPECTION_INTERVAL = 600
"""How often `Backend.inspect` is called while all is well, in seconds, unless polls are rarer."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Handle:
    """Identifies an attempt, with all that a backend needs to find it again."""

    token: Token
    namespace: str
    name: str
    """The job's."""
    given_name: str | None = None
    """The name that one of its options gives to it."""
    submission: int = 1
    """Rises when a submission has left no trace, and is made again."""
    index: int | None = None
    """The task's index, in an array."""
    folder: str | None = None
    native_id: str | None = None
    instance: str | None = None
    submit_time: datetime | None = None
    time_limit: float | None = None
    withdrawing: bool = False
    """It may have been sealed, so only its claim shows whether the command has started."""
    adopted: bool = False
    """It comes from the journal, so it may have been submitted although no id is known."""
    pack: str = ""
    slots: int = 0
    """As in `Batch`. An attempt with slots is an allocation."""
    tasks: int = 0
    live: int = 0
    """Of a batch of packed tasks, which is one attempt here: its indexes, and its positions that are live."""

    def is_instance(self, uid: str | None) -> bool:
        """True if this UID is the recorded instance's. An array records only the start of each UID."""
        return (uid or "").startswith(self.instance or "")


@dataclass(frozen=True, kw_only=True)
class Launch:
    """An attempt that is to be submitted, with its plan."""

    handle: Handle
    plan: Plan
    recorded_here: bool = False
    """This process recorded the submission's number, so no other has submitted it."""


@dataclass(frozen=True)
class Places:
    """Where a job's files will be, as its status shows them."""

    folder: str | None
    work_dir: str | None
    record: str | None
    """Where an array's failures are listed."""


@dataclass(frozen=True)
class Failures:
    """Further lines for the record of an array."""

    job: BatchJob
    lines: Sequence[tuple[PastAttempt, str]]


@dataclass(frozen=True)
class Hint:
    """News of one attempt that came without a poll."""

    token: Token
    observation: Observation | None = None
    """None says only that a poll would now be worth its cost."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a backend found when it inspected its site."""

    version: str | None = None
    queues: Sequence[QueueLimits] = ()
    problem: BackendError | None = None
    """Why it can take no new job, although it can follow those that it has."""


@dataclass(frozen=True, kw_only=True)
class BackendContext:
    """What the operator lends to a backend."""

    api: Api
    pods: Cache
    read_secret: Callable[[str], Awaitable[Mapping[str, bytes] | None]]
    """Reads from the namespace where the backend's credentials are."""
    meter: Meter
    is_read: Callable[[str, str], bool] = lambda namespace, folder_id: False
    """Tells whether a job that may be running reads the folders of the job with this id."""
    allow_local: bool = False
    suffix: str = ""
    """For names that operators of different namespaces must not share."""
    allowed_hosts: AllowedHosts | None = None
    """Limits namespaced backends."""
    cluster_name: str = DEFAULT_CLUSTER_NAME
    restraint: Restraint | None = None
    """Set for one namespace's account on a shared site."""
    transport: Transport | None = None
    """That of the backend before an edit, to be used in place of a new login."""


@dataclass(frozen=True, kw_only=True)
class Preview:
    """What a submission would consist of: a pod, files and a command, or the parts of a request."""

    pod: Object | None = None
    parts: Mapping[str, str | bytes | Object] = field(default_factory=dict)
    """The files, or the parts of the request, by name."""
    folder: str | None = None
    """Where the files would be written, and `command` would run."""
    command: str | None = None


class JobFiles(ABC):
    """Reads a job's files on its site, for `jobferry logs` and `jobferry cp`. `folder` is the job's."""

    @abstractmethod
    async def attempts(self, folder: str, run: int, index: int) -> dict[str, int]:
        """List the attempts of one task: their numbers by token, oldest first."""

    @abstractmethod
    async def logs(self, folder: str, token: Token, offsets: Mapping[str, int]) -> dict[str, Piece]:
        """Read on in an attempt's streams. The offsets and the answer are by file name."""

    @abstractmethod
    def work_dir_reader(self) -> FileReader:
        """Return a reader for working folders. Raises `Refusal`, with advice, where there is none."""

    @abstractmethod
    def namespace_folder(self, namespace: str) -> str:
        """Return the folder that holds those of a namespace's jobs. Raises `Refusal` where there is none."""


class Journal(ABC):
    """Reads and writes a site's record of what has run there, which outlives the cluster."""

    users: Collection[str] = ()
    """The ids of the backends, of any cluster, that have used it in the last hour."""
    orphans: Collection[str] = ()
    """The folders whose Secrets are still to be removed."""
    is_surveyed = False
    """An inspection has read the site, before which `users` and `orphans` are not known."""

    @abstractmethod
    def may_know(self, job: BatchJob) -> bool | None:
        """False if it has no entry of this job's name, and None before it was first seen. It asks no site."""

    @abstractmethod
    async def look(self, jobs: Sequence[BatchJob]) -> list[Found]:
        """Read the entries that may be each job's own."""

    @abstractmethod
    async def note(self, jobs: Mapping[str, BatchJob]) -> dict[str, str]:
        """Put jobs' statuses into their entries outside a submission. This and the next say what failed.

        Both their argument and their answer are by folder.
        """

    @abstractmethod
    async def strike(self, jobs: Mapping[str, BatchJob]) -> dict[str, str]:
        """Remove the entry of each job that is deleted, and of any other if it is out of date."""

    @abstractmethod
    async def orphan(self, jobs: Mapping[str, tuple[BatchJob, Sequence[Handle]]]) -> dict[str, str]:
        """Have the Secrets in each folder removed once these attempts have ended, and no job reads it."""


class Backend(ABC):
    """Runs attempts on one system. The registry makes one for each backend resource."""

    noun: str
    """What messages call a job here, such as "Slurm job"."""
    always_watched = False
    """Ask for hints even while no job is followed."""
    has_slow_hints = False
    """Waiting for hints costs the site something, so it has a cheaper way for when none is expected."""
    transport: Transport | None = None
    takes_back = True
    """It can make sure that a queued job never starts."""
    needs_folder = False
    """It learns a job's folder only by connecting, and can preview nothing until then."""
    journal: Journal | None = None
    """If there is one, each submission first looks in it for a run that the job's status does not know."""
    ledger: Ledger | None = None
    """Keeps what jobs have used on their site, where it outlives them."""
    files: JobFiles | None = None
    """None where the operator cannot read a job's logs and files for its user."""

    def __init__(self, resource: BatchBackend) -> None:
        self.spec: BackendSpec = resource.spec
        self.accounting_delay = units.seconds(self.spec.accounting_delay)

    @property
    def site(self) -> str:
        """Name the site, so that two backends which would not see each other's jobs have different names."""
        ssh, cluster = self.spec.ssh, self.spec.slurm.cluster
        login = f"://{ssh.user or ''}@{ssh.host}:{ssh.port}" if ssh else "://" if cluster else ""
        return self.spec.type + login + (f"/{cluster}" if cluster else "")

    @abstractmethod
    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        """Work out what would be submitted. It needs no connection, and raises `Refusal`."""

    @abstractmethod
    def preview(self, launches: Sequence[Launch]) -> Preview:
        """Builds the first submission that `submit` would make, and sends nothing. Raises `Refusal`."""

    @abstractmethod
    async def inspect(self) -> Report:
        """Connect, and check that jobs could be submitted. It precedes every call below."""

    @abstractmethod
    def places(self, plan: Plan) -> Places:
        """Say where this plan's files will be."""

    @abstractmethod
    def throttle_group(self, launch: Launch) -> Hashable:
        """Return a key for the launches that share a limit.

        When one launch must be tried again later, the others of its group wait behind it untried.
        """

    @abstractmethod
    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | SubmitError]:
        """Submit attempts, and return what became of each, by token.

        Those left out are not in the scheduler, and the caller passes them again at once.
        """

    @abstractmethod
    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        """Poll the scheduler once, and return the state of each attempt by token."""

    @abstractmethod
    async def capacity(self) -> Capacity | None:
        """Count the site's CPUs and the backend's jobs. It is called rarely, just after a good poll."""

    @abstractmethod
    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        """Cancel attempts, and return the tokens whose command never started and now never will.

        With `even_if_started`, it must work while listings do not.
        """

    @abstractmethod
    async def hints(self) -> list[Hint]:
        """Wait a while for news that costs the scheduler nothing."""

    @abstractmethod
    async def record(self, failures: Sequence[Failures]) -> None:
        """Add failed attempts to their arrays' lists of failures."""

    @abstractmethod
    async def recorded(self, job: BatchJob, indexes: Collection[int]) -> str:
        """Return lines of an array's list of failures, oldest first, among them those of these tasks."""

    @abstractmethod
    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        """Return the ends of an attempt's streams, and the secret lines to mask, if those are kept."""

    async def slow_hints(self) -> list[Hint]:
        """Wait long for the same news, which may then come some seconds late."""
        return await self.hints()

    async def confirm_ends(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        """Return, by token, those of these cancelled attempts whose end shows without a listing."""
        return {}

    async def collect(self, handles: Sequence[Handle]) -> None:
        """Have the outputs of uncollected attempts staged."""
        raise NotImplementedError(f"{type(self).__name__} leaves nothing uncollected")

    async def admit(self, handles: Sequence[Handle]) -> None:
        """Let gated instances start."""
        raise NotImplementedError(f"{type(self).__name__} gates nothing")

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        """Remove jobs' folders, and say by path why any of them stays."""
        return dict.fromkeys(folders, f"a backend of type {self.spec.type} cannot reach it")

    async def keep(self, notes: Mapping[str, str]) -> dict[str, str]:
        """Remove all but the working folders and logs from jobs' folders, and say by path where that failed.

        `notes` says by path which job the folder belonged to, and how that ended.
        """
        return dict.fromkeys(notes, f"a backend of type {self.spec.type} cannot reach it")

    async def credentials_changed(self) -> bool:
        """True if its Secret has changed since it was last used, so that another try is worthwhile."""
        return False

    @abstractmethod
    async def close(self) -> None:
        """Let go of connections. Jobs go on."""


def record_line(past: PastAttempt, message: str) -> str:
    """Format one failed attempt as a line of tab-separated values."""
    cells = [past.index, past.number, past.reason, past.exit_code, past.native_id or "-", message]
    return "\t".join(map(str, [*cells, *([past.key] if past.key else [])]))


def counted(stages: Iterable[Stage]) -> Capacity:
    """Count the waiting and the running jobs among these stages."""
    counts = Counter(stages)
    return Capacity(queued_jobs=counts[Stage.WAITING], running_jobs=counts[Stage.RUNNING])
