"""The fields that make one job many: arrays, retries and dependencies."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, WithJsonSchema

from jobferry.api.references import FileSource, Name
from jobferry.api.schema import Duration, Line, ListedSize, Model, VariableName, explained, rule

MAX_TASKS = 100_000
MAX_PACKED_TASKS = 1_000_000
MAX_COLUMNS = 256

Factor = Annotated[float, Field(ge=1, le=100)]
# YAML makes numbers of some cells. They are admitted here, so that a message can name the row.
Row = Annotated[
    dict[str, Any], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]
Retriable = Literal[
    "Error", "OOMKilled", "DeadlineExceeded", "Cancelled", "Preempted", "NodeLost", "Lost", "StartError",
    "QueueTimeout", "StagingFailed",
]  # fmt: skip


class SheetSource(FileSource):
    """Where a sample sheet is, and how to read what it leaves unclear."""

    columns: list[VariableName] | None = Field(default=None, min_length=1, max_length=MAX_COLUMNS)
    """The variables for the columns of a list that has no header. A first row with these names is skipped."""
    comment: Annotated[str, Field(max_length=16)] | None = None
    """Rows that begin with this text, such as #, are left out. If it is empty, every row is data."""


class Pack(Model):
    """Runs an array's tasks inside a few of the scheduler's jobs, which are called allocations."""

    allocations: int = Field(default=1, ge=1, le=256)
    """The most allocations that are queued or running at once. By default, 1."""
    slots: int = Field(default=1, ge=1, le=1024)
    """The tasks that run at once in each. It asks for this many times a task's resources. By default, 1."""
    time_limit: Duration | None = None
    """An allocation's time limit. By default 1h, or twice that of a task if that is longer."""


class Array(Model):
    """The tasks of a job that runs its command many times."""

    rules: ClassVar = [
        rule(
            "[has(self.count), has(self.items), has(self.itemsFrom)].exists_one(x, x)",
            "give one of count, items and itemsFrom, such as count: 10",
        ),
        rule("!has(self.key) || !has(self.count)", "key names a column, so it needs items or itemsFrom"),
        rule(
            f"!has(self.count) || self.count <= {MAX_TASKS} || has(self.pack)",
            f"count can be more than {MAX_TASKS} only with pack, such as pack: {{slots: 8}}",
        ),
    ]

    count: int | None = Field(default=None, ge=1, le=MAX_PACKED_TASKS)
    """The number of tasks. Each sees JOBFERRY_INDEX, from 0."""
    items: list[Row] | None = Field(default=None, min_length=1, max_length=10_000)
    """A task for each row, such as {SAMPLE: a1}. Each name becomes a variable."""
    items_from: SheetSource | None = None
    """A task for each row of a CSV or TSV. Each column becomes a variable."""
    key: VariableName | None = None
    """The column that identifies a row. An edit of the rows then runs only those that are new or changed."""
    parallelism: int | None = Field(default=None, ge=1, le=MAX_TASKS)
    """The most tasks that are queued or running at once. By default, the backend's maxJobs."""
    max_failed: int | None = Field(default=None, ge=0, le=MAX_PACKED_TASKS)
    """Once more tasks than this have failed for good, no further task starts. By default, all start."""
    pack: Pack | None = None
    """Run the tasks inside a few allocations, and not each as a job of the scheduler."""


class RerunTasks(Model):
    """Tasks of an array that are to run again, even if they have succeeded."""

    indexes: Annotated[
        str,
        Field(
            max_length=4096,
            pattern=explained(
                "^[0-9]{1,6}(-[0-9]{1,6})?(,[0-9]{1,6}(-[0-9]{1,6})?)*$", 'indexes such as "3,7-9"'
            ),
        ),
    ]
    """Their indexes, such as "3,7-9"."""
    id: Line = ""
    """Change it to run the same tasks once more."""


class RetryRule(Model):
    """Which failures to retry, how often, and with how much more memory or time."""

    reasons: list[Retriable] = Field(default_factory=list, max_length=16)
    """The reasons that it matches. Lost, NodeLost and Cancelled match only where they are named."""
    exit_codes: list[Annotated[int, Field(ge=1, le=255)]] = Field(default_factory=list, max_length=255)
    """The exit codes that it matches. A rule with neither list matches any failure of the command."""
    limit: int = Field(ge=0, le=1000)
    """The most retries under this rule, for each task."""
    backoff: Duration | None = None
    """The pause before each retry. By default, none."""
    memory_factor: Factor = 1
    """Each retry asks for this many times the memory."""
    max_memory: ListedSize | None = None
    """The most memory that the factor leads to."""
    time_factor: Factor = 1
    """Each retry asks for this many times the time limit."""


class Dependency(Model):
    """A job that must end before this one starts."""

    rules: ClassVar = [
        rule(
            "!has(self.perTask) || !self.perTask || !has(self.condition) || self.condition == 'Succeeded'",
            "perTask goes only with condition: Succeeded",
        )
    ]

    name: Name
    """A BatchJob of the same namespace."""
    condition: Literal["Succeeded", "Failed", "Finished"] = "Succeeded"
    """How it must end. By default, Succeeded."""
    per_task: bool = False
    """Each task of this array waits only for its counterpart in that one: by key, or else by index."""


class TimeLimitWarning(Model):
    """A signal that the job gets shortly before its time limit."""

    signal: Literal["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"] = "INT"
    """By default, INT."""
    before: Duration = "30s"
    """How long before the time limit it is sent. By default, 30s."""
    target: Literal["Script", "Tasks"] = "Script"
    """The topmost process with a handler (Script, the default), or all that the command started (Tasks)."""
