"""What a batch system's module supplies: command lines, parsers and tables. A driver runs nothing itself."""

import math
import re
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import ClassVar

from jobferry.api.backend import BackendSpec
from jobferry.backends.abilities import Abilities
from jobferry.backends.contract import Handle, Report
from jobferry.backends.plan import Plan
from jobferry.errors import BackendError, Trouble
from jobferry.lifecycle.evidence import Observation, Stage
from jobferry.remote.records import TOKEN
from jobferry.remote.shell import Reply

Steps = Mapping[str, str]
"""Shell lines by a name of the driver's choosing. The replies come back under the same names."""
Replies = Mapping[str, Reply]

BATCH_UNSUPPORTED = frozenset({"pod"})
TIMED_OUT = r"""(?<![\w"'<-])time(d ?| ?)out(?![\w"'>-])"""
"""As a word of the scheduler's, and neither in "walltime out of range" nor in a quoted name."""

_TOKEN_IN_NAME = re.compile(rf"({TOKEN})(?:-|$)")
_NAME_LENGTH = 40
_CLOCK_MARGIN = 600


class Complaint(Enum):
    """What an error of the submit command means."""

    REJECTED = auto()
    THROTTLED = auto()
    PASSING = auto()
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
    count_variable: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    token: str
    """Empty for a job that is not jobferry's."""
    observation: Observation
    lingers: bool = False
    """It has ended as far as jobferry goes, but stays in the queue until it is cancelled."""


@dataclass(frozen=True)
class Listing:
    entries: list[Entry] = field(default_factory=list)
    """Only jobs with a token in their name."""
    queued: int = 0
    running: int = 0

    @classmethod
    def of(cls, entries: Iterable[Entry | None]) -> "Listing":
        """From all of the user's jobs. None stands for a line that is no job."""
        jobs = [entry for entry in entries if entry]
        stages = [entry.observation.stage for entry in jobs]
        ours = [entry for entry in jobs if entry.token]
        return cls(ours, queued=stages.count(Stage.WAITING), running=stages.count(Stage.RUNNING))


@dataclass(frozen=True)
class Cpus:
    total: int
    free: int


class JobTraits:
    """What the job script must know of the system that starts it."""

    abilities: ClassVar[Abilities]
    job_id: ClassVar[str]
    """A shell expression for a job's own id, in the form that listings use."""
    stop_signals: ClassVar[tuple[str, ...]] = ()
    """USR1 or USR2, where the scheduler ends a job with it."""
    waits_for_strays: ClassVar[bool] = False
    """A job runs for as long as anything in its process group does, so the job script ends what is left."""
    hidden_exit_codes: ClassVar[tuple[int, ...]] = ()
    """Codes that the scheduler would act on."""
    arrays: ClassVar[Arrays | None] = None
    """None where each task is a job of its own."""
    signal_tasks: ClassVar[str] = ""
    """A shell line that sends $jf_warn_signal to the tasks which a job has had the scheduler start."""
    node_env: ClassVar[Mapping[str, str]] = {}
    """Shell expressions for variables of the job, which run in its working folder."""

    def __init__(self, spec: BackendSpec) -> None:
        self.spec = spec

    def memory_to_request(self, plan: Plan) -> int | None:
        """In MiB: per node or per CPU, as `memoryRequest` says."""
        if plan.memory_mb is None or self.spec.memory_request == "None":
            return None
        return math.ceil(plan.memory_mb / (plan.cpus_per_node if self.spec.memory_request == "PerCPU" else 1))


class Driver(JobTraits, ABC):
    title: ClassVar[str]
    queued_state: ClassVar[str]
    running_state: ClassVar[str]
    complaints: ClassVar[Mapping[Complaint, Sequence[str]]]
    """Regular expressions, tried in order. All but Passing must mean that no job was queued."""
    prelude: str = ""
    """Shell lines that precede every command, such as those that unset variables which would alter it."""
    carries_env: ClassVar[bool] = True
    """Whether the scheduler gives a job the submit command's variables. If not, a file does."""
    sweeps: ClassVar[bool] = False
    """A job lingers only if it could not start, so one that nobody follows may be removed."""
    array_limit: int | None = None
    """The most elements, as the probe found it, for a scheduler that does not refuse more."""

    @abstractmethod
    def probe_steps(self) -> Steps: ...

    @abstractmethod
    def parse_probe(self, replies: Replies) -> Report:
        """Raises `BackendError`."""

    @abstractmethod
    def submit_command(self, plan: Plan, name: str) -> str:
        """Runs in the attempt's folder, and submits job.sh with its output going to scheduler.ID.*.

        With `plan.array_size`, it submits an array of that many elements.
        """

    def submit_files(self, plan: Plan, name: str) -> Mapping[str, str]:
        """Further files for the attempt's folder, by name."""
        return {}

    @abstractmethod
    def submitted_ids(self, said: str) -> list[str]:
        """The ids that the submit command's output announces."""

    @abstractmethod
    def listing_steps(self) -> Steps:
        """Lists all of the user's jobs, in a fixed number of calls."""

    @abstractmethod
    def parse_listing(self, replies: Replies) -> Listing:
        """Raises `BackendError` unless the replies are recognisably a whole listing."""

    def detail_steps(self, entries: Sequence[Entry]) -> Steps:
        """Asks for what the listing leaves out, such as why jobs wait, in a fixed number of calls."""
        return {}

    def with_details(self, entries: Sequence[Entry], replies: Replies) -> Sequence[Entry]:
        """The same jobs. A reply that is of no use must leave them true, if less informative."""
        return entries

    @abstractmethod
    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        """Asks about jobs that the listing lacks."""

    @abstractmethod
    def parse_history(self, replies: Replies) -> Listing | None:
        """None where the site keeps no history. One that is down gives an empty listing."""

    @abstractmethod
    def cancel_command(self, ids: Sequence[str]) -> str: ...

    @abstractmethod
    def capacity_steps(self) -> Steps: ...

    @abstractmethod
    def parse_capacity(self, replies: Replies) -> Cpus | None:
        """None where the site does not tell."""

    @classmethod
    def complaint(cls, said: str) -> Complaint | None:
        for kind, patterns in cls.complaints.items():
            if any(re.search(pattern, said, re.IGNORECASE) for pattern in patterns):
                return kind
        return None

    def answer(self, reply: Reply, command: str) -> str:
        """The output of a command that must succeed."""
        if reply.status == 127:
            message = f"{reply.words}. If {self.title} needs a module or a PATH, put that in spec.setup"
            raise BackendError(Trouble.SCHEDULER_NOT_FOUND, message)
        if reply.status != 0:
            raise BackendError(Trouble.SCHEDULER_DOWN, f"{command} failed: {reply.words}")
        return reply.out


def unreadable(command: str, output: str) -> BackendError:
    return BackendError(Trouble.UNREADABLE_REPLY, f"The output of {command} makes no sense: {output[:400]!r}")


def job_name(handle: Handle) -> str:
    """The name in the scheduler. Kubernetes allows only letters, digits, dots and dashes in the job's."""
    return f"{handle.token}-{handle.name}"[:_NAME_LENGTH]


def token_in(name: str, offset: int = 0) -> str:
    """An array is named for its first task. `offset` counts its elements from 0."""
    match = _TOKEN_IN_NAME.match(name)
    batch, dot, position = match[1].partition(".") if match else ("", "", "")
    return f"{batch}.{int(position) + offset}" if dot else batch


def garbled(text: str) -> Entry | None:
    """For a record that cannot be read: if it names a job of ours, that job is not gone.

    Of an array, it stands for every task that the listing lacks.
    """
    token = re.search(rf"\b({TOKEN})-", text)
    seen = Observation(stage=Stage.UNKNOWN, native_state=text[:200])
    return Entry(token[1].partition(".")[0], seen) if token else None


def seconds_back(handles: Iterable[Handle]) -> int:
    """How far back a query of the history must reach to cover these attempts."""
    now = datetime.now(UTC)
    ages = ((now - (handle.submit_time or now)).total_seconds() for handle in handles)
    return math.ceil(max(ages, default=0)) + _CLOCK_MARGIN


def clock_time(seconds: float) -> str:
    """HH:MM:SS, rounded up. The hours may pass 24."""
    minutes, rest = divmod(math.ceil(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest:02}"


def signal_name(number: int) -> str | None:
    return next((known.name for known in signal.Signals if known == number), None)
