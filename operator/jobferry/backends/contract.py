"""What the controller may ask of a backend.

Every call takes a list of attempts, is safe to repeat, and raises `BackendError` when the backend as a whole
does not answer.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from jobferry.api import units
from jobferry.api.attempt import PastAttempt
from jobferry.api.backend import BackendSpec, BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.backends.material import Material
from jobferry.backends.plan import Plan
from jobferry.cache import Cache
from jobferry.errors import BackendError
from jobferry.kube import Api
from jobferry.lifecycle.evidence import Observation, Setback, Stage
from jobferry.metrics import Meter
from jobferry.remote.allowed_hosts import AllowedHosts

# Long enough to spread the cost of a login shell, and short enough that ids show up promptly.
SUBMISSIONS_PER_CALL = 50


@dataclass(frozen=True, kw_only=True, slots=True)
class Handle:
    """Enough to find an attempt again."""

    token: str
    namespace: str
    name: str
    """The job's."""
    folder: str | None = None
    native_id: str | None = None
    instance: str | None = None
    submit_time: datetime | None = None
    time_limit: float | None = None
    withdrawing: bool = False
    """It may have been sealed, so only its claim shows whether the command has started."""

    def is_instance(self, uid: str | None) -> bool:
        """An array keeps only the start of each."""
        return (uid or "").startswith(self.instance or "")


@dataclass(frozen=True, kw_only=True)
class Launch:
    handle: Handle
    submission: int
    plan: Plan
    index: int | None = None
    """Of the task, in an array."""
    first_hand: bool = False
    """This process recorded the submission's number, so no other has submitted it."""


@dataclass(frozen=True)
class Places:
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
    token: str
    observation: Observation | None = None
    """None says only that a poll would now be worth its cost."""


@dataclass(frozen=True, kw_only=True)
class Report:
    version: str | None = None
    problem: BackendError | None = None
    """Why it can take no new job, although it can follow those that it has."""


@dataclass(frozen=True, kw_only=True)
class Services:
    """What the operator lends to a backend."""

    api: Api
    pods: Cache
    read_secret: Callable[[str], Awaitable[Mapping[str, bytes] | None]]
    """Reads from the namespace where the backend's credentials are."""
    meter: Meter
    allow_local: bool = False
    suffix: str = ""
    """For names that operators of different namespaces must not share."""
    allowed_hosts: AllowedHosts | None = None
    """Limits namespaced backends."""


class Backend(ABC):
    noun: str
    """What messages call a job here, such as "Slurm job"."""
    always_watched = False
    """Ask for hints even while no job is followed."""
    takes_back = True
    """It can make sure that a queued job never starts."""

    def __init__(self, resource: BatchBackend) -> None:
        self.spec: BackendSpec = resource.spec
        self.accounting_delay = units.seconds(self.spec.accounting_delay)

    @property
    def site(self) -> str:
        """Differs between two backends that would not see each other's jobs."""
        ssh = self.spec.ssh
        return f"{self.spec.type}://{ssh.user}@{ssh.host}:{ssh.port}" if ssh else self.spec.type

    @abstractmethod
    def plan(self, job: BatchJob, material: Material) -> Plan:
        """What would be submitted. It needs no connection, and raises `Refusal`."""

    @abstractmethod
    async def inspect(self) -> Report:
        """Connect, and check that jobs could be submitted. It precedes every call below."""

    @abstractmethod
    def places(self, plan: Plan) -> Places: ...

    @abstractmethod
    def throttle_group(self, launch: Launch) -> Hashable:
        """When one launch is deferred, the others of its group wait behind it untried."""

    @abstractmethod
    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | Setback]:
        """Answers by token. Those left out are not in the scheduler, and are to be passed again at once."""

    @abstractmethod
    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        """One good listing, by token."""

    @abstractmethod
    async def capacity(self) -> Capacity | None:
        """Asked rarely, and just after a good listing."""

    @abstractmethod
    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        """Cancel attempts, and return the tokens whose command never started and now never will."""

    @abstractmethod
    async def hints(self) -> list[Hint]:
        """Wait a while for news that costs the scheduler nothing."""

    @abstractmethod
    async def record(self, failures: Sequence[Failures]) -> None: ...

    @abstractmethod
    async def last_words(self, handle: Handle) -> tuple[list[str], list[str]]:
        """The ends of an attempt's streams, and the secret lines that it was given, where those are kept."""

    async def collect(self, handles: Sequence[Handle]) -> None:
        """Have the outputs of uncollected attempts staged."""
        raise NotImplementedError(f"{type(self).__name__} leaves nothing uncollected")

    async def admit(self, handles: Sequence[Handle]) -> None:
        """Let gated instances start."""
        raise NotImplementedError(f"{type(self).__name__} gates nothing")

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        """Remove jobs' folders, and say by path why any of them stays."""
        return dict.fromkeys(folders, f"a backend of type {self.spec.type} cannot reach it")

    async def credentials_changed(self) -> bool:
        return False

    @abstractmethod
    async def close(self) -> None:
        """Let go of connections. Jobs go on."""


def record_line(past: PastAttempt, message: str) -> str:
    return "\t".join(
        map(str, [past.index, past.number, past.reason, past.exit_code, past.native_id or "-", message])
    )


def counted(stages: Iterable[Stage]) -> Capacity:
    counts = Counter(stages)
    return Capacity(queued_jobs=counts[Stage.WAITING], running_jobs=counts[Stage.RUNNING])
