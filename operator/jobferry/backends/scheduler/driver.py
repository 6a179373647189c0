"""What a batch system's module supplies: command lines, parsers and tables. A driver runs nothing itself."""

import math
import re
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar

from jobferry import clock
from jobferry.api import units
from jobferry.api.backend import BackendSpec, QueueLimits
from jobferry.api.token import ISSUED_TOKEN, Token
from jobferry.backends.contract import DEFAULT_CLUSTER_NAME, Handle, Report
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Allotment, Observation, Stage
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.transport.shell import Reply

Steps = Mapping[str, str]
"""Shell lines by a name of the driver's choosing. The replies come back under the same names."""
Replies = Mapping[str, Reply]

CANCEL_FAILED = "the cancel failed, and is tried again"
TIMED_OUT = r"""(?<![\w"'<-])time(d ?| ?)out(?![\w"'>-])"""
"""As a word of the scheduler's, and neither in "walltime out of range" nor in a quoted name."""

MOST_QUEUES = 200

# Before format 5 the token came first. No name of a Kubernetes object has an underscore. An array's element
# may add [INDEX] or -INDEX.
_TOKEN_IN_NAME = re.compile(rf"[\w.-]*_({ISSUED_TOKEN})(?:\[|(?:-[0-9]+)?$)|({ISSUED_TOKEN})(?:-|$)")
_NAME_LENGTH, _PART_LENGTH = 40, 63
_CLOCK_MARGIN = 600


class Complaint(Enum):
    """What an error of the submit command means."""

    REJECTED = auto()
    THROTTLED = auto()
    TRANSIENT = auto()
    ARRAY_TOO_LARGE = auto()


@dataclass(frozen=True, kw_only=True)
class Arrays:
    """How the scheduler's own arrays work."""

    first: int
    """The number of the first element."""
    variable: str
    """Holds an element's number."""
    job_id: str
    """A shell expression for an element's own id, in the form that listings use."""
    element_id: Callable[[str, int], str]
    """The same, from the id that the submit command announced and the element's number."""
    range_variables: tuple[str, ...] = ()
    """Those that hold the array's first number, its last and its step."""
    keeps_end: bool = False
    """As the last it reports the end of the range as that was written, even if no task has that number."""
    count_variable: str = ""
    parent: tuple[str, str] | None = None
    """The variable with the id that an array's tasks share, and a shell expression for a task's own."""
    element_name: str = ""
    """Formats an element's name from the array's and its number, where the two names differ."""


@dataclass(frozen=True, slots=True)
class ListedJob:
    """One job, or one task of an array, in a scheduler's listing or accounting."""

    token: Token
    """Empty for a job that is not jobferry's."""
    observation: Observation
    needs_cancel: bool = False
    """It has ended as far as jobferry goes, but stays in the queue until it is cancelled."""
    name: str = field(default="", compare=False)
    """The name of a job that shows no token, where jobs are listed under the names that they give."""


@dataclass(frozen=True)
class Listing:
    """The user's jobs, as one answer of the scheduler or its accounting shows them."""

    entries: list[ListedJob] = field(default_factory=list)
    """Only jobs with a token."""
    queued: int = 0
    running: int = 0
    others: list[ListedJob] = field(default_factory=list, compare=False)
    """The user's jobs without a token."""
    gap: str = ""
    """Why accounting's answer may be incomplete."""

    @classmethod
    def of(cls, entries: Iterable[ListedJob | None]) -> "Listing":
        """Sort and count all of the user's jobs. None stands for a line that is no job."""
        jobs = [entry for entry in entries if entry]
        stages = [entry.observation.stage for entry in jobs]
        ours = [entry for entry in jobs if entry.token]
        others = [entry for entry in jobs if not entry.token]
        return cls(ours, stages.count(Stage.WAITING), stages.count(Stage.RUNNING), others)


@dataclass(frozen=True, kw_only=True)
class Accounted:
    """What accounting adds to a job's own record of its usage."""

    step_cpu_seconds: float
    max_memory: int | None
    is_behind: bool
    """Accounting has not yet heard of the job's start, or of the end of one with steps or several nodes."""
    allotment: Allotment | None = None


@dataclass(frozen=True)
class Cpus:
    """The CPUs of a site or a host."""

    total: int
    free: int


class JobTraits:
    """What the job script must know of the system that starts it."""

    capabilities: ClassVar[Capabilities]
    job_id: ClassVar[str]
    """A shell expression for a job's own id, in the form that listings use."""
    stop_signals: ClassVar[tuple[str, ...]] = ()
    """USR1 or USR2, where the scheduler ends a job with it."""
    waits_for_strays: ClassVar[bool] = False
    """A job runs for as long as anything in its process group does, so the job script ends what is left."""
    hidden_exit_codes: ClassVar[tuple[int, ...]] = ()
    """Codes that the scheduler would act on."""
    arrays: ClassVar[Arrays | None] = None
    """None where the system has none."""
    signal_tasks: ClassVar[str] = ""
    """A shell line that sends $jf_warn_signal to the tasks which a job has had the scheduler start."""
    node_env: ClassVar[Mapping[str, str]] = {}
    """Shell expressions for variables of the job, which run in its working folder."""
    cluster_name = DEFAULT_CLUSTER_NAME
    """That of the Kubernetes cluster, by which a site's admin tells where a job is from."""

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec

    def job_name(self, handle: Handle) -> str:
        """Return the name in the scheduler: JOB_NAMESPACE_CLUSTER_TOKEN.

        Kubernetes allows only letters, digits, dots and dashes in the parts. Some schedulers want a letter
        first.
        """
        name = handle.name if handle.name[0].isalpha() else f"job-{handle.name}"
        return name_of(name, handle.namespace, self.cluster_name, handle.token)

    def possible_names(self, handle: Handle) -> list[str]:
        """Return the names to search accounting for. The last is that of a submission before format 5."""
        return [self.job_name(handle), f"{handle.token}-{handle.name}"[:_NAME_LENGTH]]

    def node_lines(self, plan: Plan, variables: Sequence[str]) -> list[str]:
        """Build shell lines that adjust the scheduler's variables. `variables` names the job's own."""
        return []

    def memory_to_request(self, plan: Plan) -> int | None:
        """Return the memory to ask for in MiB: per node or per CPU, as `memoryRequest` says."""
        if plan.memory_mb is None or self.spec.memory_request == "None":
            return None
        return math.ceil(plan.memory_mb / (plan.cpus_per_node if self.spec.memory_request == "PerCPU" else 1))


class Driver(JobTraits, ABC):
    """Builds one batch system's command lines, and parses their replies. `BatchSystem` runs them."""

    title: ClassVar[str]
    queued_state: ClassVar[str]
    running_state: ClassVar[str]
    complaints: ClassVar[Mapping[Complaint, Sequence[str]]]
    """Regular expressions, tried in order. All but TRANSIENT must mean that no job was queued."""
    prelude: str = ""
    """Shell lines that precede every command, such as those that unset variables which would alter it."""
    carries_env: ClassVar[bool] = True
    """Whether the scheduler gives a job the submit command's variables. If not, a file does."""
    starts_login_shell: ClassVar[bool] = False
    """It would run a script in a login shell, where even the functions that are not exported exist."""
    lists_folders: ClassVar[bool] = False
    """It tells from which folder each job was submitted. That has the token, so a job can have any name."""
    sweeps: ClassVar[bool] = False
    """A job needs a cancel only if it could not start, so one that nobody follows may be removed."""
    array_limit: int | None = None
    """The most elements, as the probe found it, for a scheduler that does not refuse more."""

    @property
    def submit_prelude(self) -> str:
        """The same for the submit command, whose variables the job may inherit."""
        return self.prelude

    @abstractmethod
    def probe_steps(self) -> Steps:
        """Ask for the scheduler's version, and for the settings that change how jobs are submitted."""

    @abstractmethod
    def parse_probe(self, replies: Replies) -> Report:
        """Read the probe's replies. Raises `BackendError` if the scheduler cannot be used."""

    @abstractmethod
    def submit_command(self, plan: Plan, name: str) -> str:
        """Build the line that submits job.sh, with the scheduler's output going to scheduler.ID.*.

        It runs in the attempt's folder. With `plan.array_size`, it submits an array of that many elements.
        """

    def submit_files(self, plan: Plan, name: str) -> Mapping[str, str]:
        """Return further files for the attempt's folder, by name."""
        return {}

    @abstractmethod
    def submitted_ids(self, said: str) -> list[str]:
        """Return the ids that the submit command's output announces."""

    @abstractmethod
    def listing_steps(self) -> Steps:
        """List all of the user's jobs, in a fixed number of calls."""

    @abstractmethod
    def parse_listing(self, replies: Replies) -> Listing:
        """Read the listing. Raises `BackendError` unless the replies are recognisably a whole one."""

    def detail_steps(self, entries: Sequence[ListedJob]) -> Steps:
        """Ask for what the listing leaves out, such as why jobs wait, in a fixed number of calls."""
        return {}

    def with_details(self, entries: Sequence[ListedJob], replies: Replies) -> Sequence[ListedJob]:
        """Add the details to the same jobs. A reply that is of no use must leave them true."""
        return entries

    @abstractmethod
    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        """Ask about jobs that the listing lacks."""

    @abstractmethod
    def parse_history(self, replies: Replies) -> Listing | None:
        """Read accounting's answer. None where the site keeps no history, and empty where that is down."""

    def usage_steps(self, ids: Sequence[str]) -> Steps:
        """Ask what these jobs have used, where neither the listing nor the job script sees it all."""
        return {}

    def parse_usage(self, replies: Replies) -> Mapping[str, Accounted] | None:
        """Read that answer, by id. None where the site has no accounting, or that is down."""
        return None

    @abstractmethod
    def cancel_command(self, ids: Sequence[str]) -> str:
        """Build the line that cancels these ids. They may come from a claim, which a job can write."""

    @abstractmethod
    def capacity_steps(self) -> Steps:
        """Ask for the nodes and their CPUs."""

    @abstractmethod
    def parse_capacity(self, replies: Replies) -> Cpus | None:
        """Count the site's CPUs, or return None where the site does not tell."""

    def queue_steps(self) -> Steps:
        """Ask for the queues and their limits. No job may have to wait long for these steps."""
        return {}

    def parse_queues(self, replies: Replies) -> list[QueueLimits]:
        """Read that answer. One that is of no use gives nothing."""
        return []

    def account_steps(self) -> Steps:
        """Ask for the accounts or projects that the user may charge. Each line of the answer is one."""
        return {}

    @classmethod
    def complaint(cls, said: str) -> Complaint | None:
        """Classify an error of the submit command, or return None if it is not known."""
        for kind, patterns in cls.complaints.items():
            if any(re.search(pattern, said, re.IGNORECASE) for pattern in patterns):
                return kind
        return None

    def answer(self, reply: Reply, command: str) -> str:
        """Return the output of a command that must succeed, or raise `BackendError`."""
        if reply.status == 127:
            message = f"{reply.words}. If {self.title} needs a module or a PATH, put that in spec.setup"
            raise BackendError(NotReadyReason.SCHEDULER_NOT_FOUND, message)
        if reply.status != 0:
            raise BackendError(NotReadyReason.SCHEDULER_DOWN, f"{command} failed: {reply.words}")
        return reply.out


def unreadable(command: str, output: str) -> BackendError:
    """Make the error for a command whose output cannot be parsed."""
    return BackendError(
        NotReadyReason.UNREADABLE_REPLY, f"The output of {command} makes no sense: {output[:400]!r}"
    )


def name_of(name: str, *rest: str) -> str:
    """Join the parts of a job's name, each cut to a length that every scheduler takes."""
    return "_".join([name[:_NAME_LENGTH], *(part[:_PART_LENGTH] for part in rest)])


def token_in(name: str, offset: int = 0) -> Token:
    """Return the token in a job's name, or an empty one.

    An array is named for its first task, and `offset` counts its elements from 0.
    """
    match = _TOKEN_IN_NAME.match(name)
    return Token(match[1] or match[2] if match else "").shifted(offset)


def garbled(text: str) -> ListedJob | None:
    """Make an entry of unknown state for an unreadable record that names a job of ours.

    Such a job must not be taken for gone. In an array, the entry stands for every task that the listing
    lacks.
    """
    forms = rf"_({ISSUED_TOKEN})(?:-[0-9]+)?(?![\w-])", rf"\b({ISSUED_TOKEN})-", rf"/({ISSUED_TOKEN})\b"
    token = next(filter(None, (re.search(form, text) for form in forms)), None)
    seen = Observation(stage=Stage.UNKNOWN, native_state=" ".join(text[:2000].split())[:200])
    return ListedJob(Token(token[1]).batch, seen) if token else None


def seconds_back(handles: Iterable[Handle]) -> int:
    """Return how far back a query of the history must reach to cover these attempts."""
    now = clock.exact_now()
    ages = ((now - (handle.submit_time or now)).total_seconds() for handle in handles)
    return math.ceil(max(ages, default=0)) + _CLOCK_MARGIN


def clock_time(seconds: float) -> str:
    """Format a duration as HH:MM:SS, rounded up. The hours may exceed 24."""
    minutes, rest = divmod(math.ceil(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest:02}"


def duration_of(text: str) -> str | None:
    """Convert a limit of the form [DAYS-][HH:]MM:SS to a duration such as 1h30m. None for any other text."""
    parts = re.fullmatch("(?:([0-9]{1,9})-)?(?:([0-9]{1,9}):)?([0-9]{1,2}):([0-9]{1,2})", text)
    if not parts:
        return None
    sizes = 86400, 3600, 60, 1
    return units.format_duration(
        sum(int(part or 0) * size for part, size in zip(parts.groups(), sizes, strict=True))
    )


def signal_name(number: int) -> str | None:
    return next((known.name for known in signal.Signals if known == number), None)
