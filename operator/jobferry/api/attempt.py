"""What a job's status records of its attempts."""

from datetime import datetime

from jobferry.api.schema import Model
from jobferry.api.token import Token

SIMULATED = "simulated"
"""The site of a backend that runs nothing."""


class Placement(Model):
    """The backend and the folder where an attempt was submitted."""

    kind: str
    """The backend's kind. Empty for a pod that runs without a backend."""
    name: str
    """The backend's name."""
    site: str
    """The backend's type and address at the time."""
    folder: str | None = None
    """The job's folder on the site. Each attempt has a subfolder, named for its token, with its logs."""

    @property
    def where(self) -> str:
        """Identifies the folder across sites, since two sites can have a folder of the same path."""
        return f"{self.site} {self.folder}"


class Footprint(Model):
    """What an attempt asks for besides whole CPUs and the memory of one node."""

    nodes: int | None = None
    """The nodes, if more than one."""
    gpus: int | None = None
    """The GPUs, on all nodes together."""
    cpu_share: float | None = None
    """The part of its CPUs that a container asks for, where that is a fraction."""


class Attempt(Model):
    """One try at running a job, with all that the operator needs to find it again."""

    number: int
    """Counts from 1 in each run."""
    token: Token
    """Names the attempt in the scheduler and on the site."""
    placement: Placement
    """Where it was submitted. It stays there, whatever happens to the spec."""
    submission: int = 1
    """Rises when a submission has left no trace, and is made again."""
    unexplained_errors: int = 0
    """How many submissions in a row failed with an error that jobferry does not know."""
    withdrawing: bool | None = None
    """The attempt is being taken back, unless it has started."""
    cancelling: bool | None = None
    """The attempt is being ended, even if it has started."""
    adopted: bool | None = None
    """It comes from the site's journal, which does not say whether it was taken back later."""
    listed: bool | None = None
    """The scheduler's listing has shown it. Only the test jobs of `jobferry doctor` say so."""
    instance: str | None = None
    """The one job that may start: a pod's UID, or a digest of a service's id."""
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


class Asked(Model):
    """The resources that an attempt asked for, of those that a retry can raise."""

    memory: str | None = None
    """The memory per node."""
    time_limit: str | None = None
    """The time limit."""


class Privileged(Model):
    """Whether a job asked for privileged mode, and whether it got it."""

    requested: bool = False
    """Whether the spec asks for privileged mode."""
    granted: bool = False
    """Whether the container, as Kubernetes or AWS stored it, is privileged."""
    message: str = ""
    """Why, where either is true."""


class PastAttempt(Model):
    """An attempt that has ended."""

    number: int
    """Counts from 1 in each run."""
    index: int | None = None
    """The task of an array that it belongs to."""
    key: str | None = None
    """That task's key."""
    native_id: str | None = None
    """The scheduler's id for it, or the pod's name."""
    reason: str
    """How it ended."""
    exit_code: int
    """Its exit code."""
    resources: Asked | None = None
    """What it asked for, of the things that a retry can raise."""
    privileged: Privileged | None = None
    """Whether it asked for privileged mode, and whether it got it."""
    submit_time: datetime | None = None
    """When it was handed to the backend."""
    start_time: datetime | None = None
    """When its command started."""
    finish_time: datetime | None = None
    """When it ended."""
