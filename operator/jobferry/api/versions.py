"""What a job's status records of the code, the values and the inputs that its run was given."""

from pydantic import Field

from jobferry.api.schema import Model
from jobferry.api.token import Token


class Snapshot(Model):
    """The script, the ConfigMap values and the rows that a run keeps to."""

    revision: int = 1
    """Counts from 1 in each run, and rises when a new `retryId` finds that any of them has changed."""
    tasks: str | None = None
    """The tasks of an array that got this revision, if some had succeeded with an earlier one."""
    digests: dict[str, str] = Field(default_factory=dict)
    """Internal. The digest of each part, which names the ConfigMap that holds its copy."""
    retry_id: str | None = None
    """Internal. The `retryId` that they were read under."""
    reread: bool | None = None
    """Internal. They are read again for the next submission."""


class UpstreamRun(Model):
    """The run of another job that a `fromJob` input has read, or that is followed task by task."""

    name: str
    """The other job."""
    run: int
    """Its `status.run`."""
    token: Token | None = None
    """Internal. Its last submission, which tells that run from one of a job that had the same name."""
    revision: int | None = None
    """Internal. The latest time that tasks of that run were set to run again, as far as this job knows."""
    per_task: bool | None = None
    """Internal. It is followed task by task. `token` is then the id of its array."""


class Reruns(Model):
    """The ids that `jobferry rerun` has put into the spec, and that a sync from Git may since have undone."""

    run_id: str | None = None
    """The `runId` that it set."""
    retry_id: str | None = None
    """The `retryId` that it set."""
