"""The BatchJob resource."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.campaign import Array, Dependency, RerunTasks, RetryRule, TimeLimitWarning
from jobferry.api.container import Container
from jobferry.api.files import Input, Output
from jobferry.api.meta import Metadata
from jobferry.api.pod import PodOptions
from jobferry.api.references import FileSource, JobVariable, Variable, VariablesSource
from jobferry.api.schema import Cpu, Duration, Line, Model, ObjectName, Size, Text, Word, rule
from jobferry.api.status import JobStatus

BackendKind = Literal["BatchBackend", "ClusterBatchBackend"]
DeletionPolicy = Literal["Retain", "Delete"]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Resources(Model):
    """The CPUs, memory, GPUs, disk and nodes that a job needs."""

    cpu: Cpu | None = None
    """CPUs per task, such as 4 or 500m. A batch system gets it rounded up."""
    memory: Size | None = None
    """Memory per node, such as 8Gi."""
    gpu: Annotated[int, Field(ge=0, le=1024)] | None = None
    """GPUs per node."""
    gpu_model: Word | None = None
    """The kind of GPU as the site names it, such as a100."""
    disk: Size | None = None
    """Temporary disk space per node, such as 20Gi."""
    nodes: Count | None = None
    """The number of nodes. The command runs once, on the first."""
    tasks_per_node: Count | None = None
    """Tasks, such as MPI ranks, on each node."""


class Settings(Model):
    """The fields that both a job and a backend's defaults can set."""

    resources: Resources = Field(default_factory=Resources)
    """What the job needs."""
    time_limit: Duration | None = None
    """The longest that it may run, such as 2h or 3d. Past it the job ends as DeadlineExceeded."""
    queue: Word | None = None
    """The scheduler's queue or partition."""
    account: Word | None = None
    """The account or project to charge."""
    native_args: list[Line] = Field(default_factory=list, max_length=256)
    """Further options for the scheduler's submit command, such as --qos=high."""


class Defaults(Settings):
    """A backend's values for what a job leaves unset."""

    env: list[Variable] = Field(default_factory=list, max_length=1000)
    """Environment variables. A job's own outrank them."""
    deletion_policy: DeletionPolicy | None = None
    """Whether a deleted job's working folders and logs stay on the site (Retain) or not (Delete)."""


class JobSpec(Settings):
    """What a BatchJob runs, and how."""

    rules: ClassVar = [
        rule(
            "!(has(self.command) && size(self.command) > 0 && has(self.script) && size(self.script) > 0)",
            "give command or script, not both, such as command: [echo, hello]",
            fieldPath=".script",
        ),
        rule(
            "has(self.command) && size(self.command) > 0 ? size(self.command[0]) > 0"
            " : has(self.script) && size(self.script) > 0 || has(self.scriptFrom)"
            " || has(self.image) && size(self.image) > 0",
            "give a command, a script or an image, such as command: [echo, hello]",
            fieldPath=".command",
        ),
        rule(
            "!has(self.scriptFrom)"
            " || !(has(self.command) && size(self.command) > 0 || has(self.script) && size(self.script) > 0)",
            "give only one of command, script and scriptFrom",
            fieldPath=".scriptFrom",
        ),
    ]

    backend: ObjectName | None = None
    """The BatchBackend of this name, else the ClusterBatchBackend. Absent: the default one, else a pod."""
    backend_kind: BackendKind | None = None
    """Which kind `backend` names, where both exist."""
    command: list[Text] = Field(default_factory=list, max_length=4096)
    """The program and its arguments. No shell sees them."""
    script: Text | None = None
    """A script, in place of `command`. It is run by its #! line, else by /bin/sh."""
    script_from: FileSource | None = None
    """A script in a ConfigMap. It is read when a run begins, and a change to it runs nothing."""
    args: list[Text] = Field(default_factory=list, max_length=4096)
    """Arguments that follow the command or the script."""
    image: Word | None = None
    """The container image. A pod needs one, and a batch system runs it with Apptainer."""
    container: Container | None = None
    """Run the image apart from the site's folders and variables, on a batch system that has a login."""
    working_dir: Line | None = None
    """An existing folder to run in. By default a new one on a batch system, and the image's in a pod."""
    env: list[JobVariable] = Field(default_factory=list, max_length=1000)
    """Environment variables. Of two with one name, the later wins; a job's follow its backend's."""
    env_from: list[VariablesSource] = Field(default_factory=list, max_length=64)
    """A variable for each key of these Secrets and ConfigMaps. `env` outranks them."""
    stdin: Line | None = None
    """A file for the command to read, relative to its working folder."""
    stdout: Line | None = None
    """A file for the command's output, relative to its working folder.

    Each attempt replaces it. Output is appended only if tasks of an array could share the file, or if a
    directive says to append.
    """
    stderr: Line | None = None
    """A file for the command's errors, relative to its working folder. It is written as `stdout` is."""
    inputs: list[Input] = Field(default_factory=list, max_length=128)
    """Files that the site or the pod fetches before the command starts."""
    outputs: list[Output] = Field(default_factory=list, max_length=16)
    """Files that it delivers afterwards, even if the command failed."""
    array: Array | None = None
    """Run the command many times."""
    run_id: Line = ""
    """Change it to run the same spec again."""
    retry_id: Line = ""
    """Change it to try a failed job again, in the same run. Of an array, only what has not succeeded."""
    rerun_tasks: RerunTasks | None = None
    """Set or change it to run some tasks of an array again, in the same run."""
    time_limit_warning: TimeLimitWarning | None = None
    """A signal shortly before the time limit. A command that ends after it is DeadlineExceeded."""
    queue_timeout: Duration | None = None
    """The longest that an attempt may wait in the scheduler. Past it the job ends as QueueTimeout."""
    retry: list[RetryRule] = Field(default_factory=list, max_length=16)
    """When to try again. The first rule that matches a failure decides, and each has its own count."""
    depends_on: list[Dependency] = Field(default_factory=list, max_length=256)
    """Jobs that must end first, on any backend."""
    suspend: bool = False
    """Hold what has not started. What is running goes on."""
    cancel: bool = False
    """End the job as Cancelled. Setting it back runs nothing again."""
    update_policy: Literal["Wait", "Replace", "Ignore"] = "Wait"
    """New work or a new `fromJob` run starts a run after this one (Wait), in its place, or not at all."""
    immutable: bool = False
    """Refuse every edit but of suspend, cancel, ttlSecondsAfterFinished and deletionPolicy."""
    ttl_seconds_after_finished: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """Delete the finished job after this long. If Flux or Argo CD owns it, the object stays."""
    deletion_policy: DeletionPolicy | None = None
    """Whether its working folders and logs outlive it on the site (Retain, the default) or not (Delete)."""
    privileged: bool = False
    """Run in a privileged container. It takes a ClusterBatchBackend with `allowPrivileged`."""
    pod: PodOptions | None = None
    """Settings for a job that runs as a pod."""

    @property
    def per_task(self) -> list[str]:
        """The jobs whose tasks this one's tasks follow one by one."""
        return list(dict.fromkeys(need.name for need in self.depends_on if need.per_task))


class BatchJob(Model):
    """One batch job, run on a batch system or as a pod."""

    metadata: Metadata
    spec: JobSpec
    """What to run, and how."""
    status: JobStatus = Field(default_factory=JobStatus)
    """What the operator has seen of the job.

    Fields marked Internal are the operator's own, and may change between releases. The others are public.
    """

    @property
    def key_column(self) -> str | None:
        """The column that identifies a row. A run that has begun keeps its own."""
        array = self.status.array or self.spec.array
        return array.key if array else None

    @property
    def folder_id(self) -> str:
        """What tells its folders from those of another job of its name. An adopted run keeps its own."""
        return self.status.lineage.id if self.status.lineage else short_uid(self.metadata.uid)


def short_uid(uid: str) -> str:
    return uid[:8]
