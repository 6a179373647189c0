"""What status records of an attempt."""

from datetime import datetime

from jobferry.api.schema import Model

SIMULATED = "simulated"
"""The site of a backend that runs nothing."""


class Placement(Model):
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
        """Two sites can have a folder of the same path."""
        return f"{self.site} {self.folder}"


class Attempt(Model):
    number: int
    """Counts from 1 in each run."""
    token: str
    """Names the attempt in the scheduler and on the site."""
    placement: Placement
    """Where it is pinned."""
    submission: int = 1
    """Rises when a submission has left no trace, and is made again."""
    unexplained_errors: int = 0
    """How many submissions in a row failed with an error that jobferry does not know."""
    withdrawing: bool | None = None
    """The attempt is being taken back, unless it has started."""
    cancelling: bool | None = None
    """The attempt is being ended, even if it has started."""
    instance: str | None = None
    """The one job that may start: a pod's UID, or a digest of a service's id."""
    time_limit: float | None = None
    """The time limit that was asked for, in seconds."""
    memory: str | None = None
    """The memory that was asked for."""


class Asked(Model):
    memory: str | None = None
    """The memory per node."""
    time_limit: str | None = None
    """The time limit."""


class PastAttempt(Model):
    number: int
    """Counts from 1 in each run."""
    index: int | None = None
    """The task of an array that it belongs to."""
    native_id: str | None = None
    """The scheduler's id for it, or the pod's name."""
    reason: str
    """How it ended."""
    exit_code: int
    """Its exit code."""
    resources: Asked | None = None
    """What it asked for, of the things that a retry can raise."""
    submit_time: datetime | None = None
    """When it was handed to the backend."""
    start_time: datetime | None = None
    """When its command started."""
    finish_time: datetime | None = None
    """When it ended."""
