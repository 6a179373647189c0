"""The BatchBackend and ClusterBatchBackend resources."""

from typing import ClassVar, Literal

from pydantic import Field

from jobferry.api.job import Defaults
from jobferry.api.meta import Condition, Metadata
from jobferry.api.pod import PodSettings
from jobferry.api.schema import Cpu, Duration, Line, Model, Size, Text, Word, rule
from jobferry.api.services import (
    ArcSettings,
    AwsBatchSettings,
    HttpSettings,
    PoolSettings,
    SimulatedSettings,
    SlurmRestSettings,
)
from jobferry.api.ssh import Ssh
from jobferry.api.systems import ApptainerSettings, LsfSettings, SgeSettings, ShellSettings, SlurmSettings
from jobferry.api.virtual_node import VirtualNode


class Limits(Model):
    """The most that one job may ask of a backend."""

    cpu: Cpu | None = None
    """The most CPUs that one job may ask for, over all its tasks and nodes."""
    memory: Size | None = None
    """The most memory, over all its nodes."""
    gpu: int | None = Field(default=None, ge=0)
    """The most GPUs, over all its nodes."""
    time_limit: Duration | None = None
    """The longest time limit. On a backend without queues, also that of a job which sets none."""
    queues: list[Word] = Field(default_factory=list, max_length=256)
    """The queues that a job may use. By default, any."""
    accounts: list[Word] = Field(default_factory=list, max_length=256)
    """The accounts that a job may charge. By default, any."""


# The fields that mean nothing to a type, and so are refused.
_NOT_FOR = {
    "slurmrest": "ssh stageOn",
    "arc": "ssh stageOn workRoot",
    "awsbatch": "ssh stageOn workRoot setup apptainer memoryRequest",
    "pool": "ssh stageOn workRoot setup apptainer memoryRequest prologue epilogue limits defaults"
    " parallelQueue maxJobs pollInterval minPollInterval accountingDelay",
}
_NEEDED = {
    "slurmrest": "{url: https://hpc.example.org:6820, user: alice, secretName: token}",
    "arc": "{url: https://ce.example.org/arex, secretName: grid}",
    "awsbatch": "{region: eu-west-1, secretName: aws}",
    "pool": "{members: [hpc, pods]}",
}


class BackendSpec(Model):
    """The system that runs a backend's jobs, and how to reach it."""

    shared_rules: ClassVar = [
        *(
            rule(
                f"self.type != '{kind}' || has(self.{kind})",
                f"is needed, such as {kind}: {example}",
                fieldPath=f".{kind}",
            )
            for kind, example in _NEEDED.items()
        ),
        *(
            rule(
                f"self.type != '{kind}' || !({' || '.join(f'has(self.{name})' for name in names.split())})",
                f"type: {kind} takes none of {', '.join(names.split())}",
            )
            for kind, names in _NOT_FOR.items()
        ),
        rule(
            "self.type != 'pod' || !(has(self.ssh) || has(self.setup) || has(self.workRoot)"
            " || has(self.stageOn) || has(self.apptainer))",
            "ssh, setup, workRoot, stageOn and apptainer are for a batch system, such as type: slurm",
        ),
        rule(
            r"!has(self.workRoot) || self.workRoot.matches(r'^[^%\\]+$')",
            "must be a path without % or a backslash, such as ~/.jobferry",
            fieldPath=".workRoot",
        ),
        rule(
            "!has(self.ssh) || !has(self.ssh.alternateHosts) || !(self.type in ['shell', 'htcondor'])",
            "is not for type shell or htcondor, where each host has a queue of its own",
            fieldPath=".ssh.alternateHosts",
        ),
    ]
    rules: ClassVar = [
        *shared_rules,
        rule(
            f"self.type in {['pod', 'simulated', *_NEEDED]} || has(self.ssh)",
            "is needed, such as ssh: {host: login, user: alice, secretName: key, knownHosts: ...};"
            " only a ClusterBatchBackend may run commands beside the operator",
            fieldPath=".ssh",
        ),
        rule(
            "!has(self.ssh) || !has(self.ssh.credentials) || self.ssh.credentials == 'Shared'",
            "can be PerNamespace only on a ClusterBatchBackend",
            fieldPath=".ssh.credentials",
        ),
        rule(
            "!has(self.allowPrivileged) || !self.allowPrivileged",
            "can be true only on a ClusterBatchBackend of type pod or awsbatch",
            fieldPath=".allowPrivileged",
        ),
        rule(
            "!has(self.awsbatch) || has(self.awsbatch.secretName)",
            "is needed, such as secretName: aws; only a ClusterBatchBackend may use the operator's identity",
            fieldPath=".awsbatch.secretName",
        ),
        *(
            rule(
                f"!has(self.{kind}) || !has(self.{kind}.{name}) || self.{kind}.{name}.startsWith('https:')",
                "must be such as https://example.org; only a ClusterBatchBackend may use plain http",
                fieldPath=f".{kind}.{name}",
            )
            for kind, name in (("slurmrest", "url"), ("arc", "url"), ("awsbatch", "endpoint"))
        ),
        rule(
            "!has(self.pod) || !(has(self.pod.serviceAccountNames) || has(self.pod.capabilities)"
            " || has(self.pod.volumes) || has(self.pod.volumeMounts))",
            "service accounts, capabilities and volumes come only from a ClusterBatchBackend",
            fieldPath=".pod",
        ),
    ]

    type: str
    """The system that runs the jobs."""
    ssh: Ssh | None = None
    """How to reach the login node. Without it, commands run beside the operator."""
    work_root: Line = "~/.jobferry"
    """A folder that the login node and all compute nodes share. By default, ~/.jobferry."""
    setup: Text = ""
    """Shell lines that run after the login profile and before scheduler commands."""
    prologue: Text = ""
    """Shell lines that run in each job before its command. If the last one fails, that is a StartError."""
    epilogue: Text = ""
    """Shell lines that run in each job after its command. Their exit code is ignored."""
    limits: Limits = Field(default_factory=Limits)
    """A job that asks for more is Rejected."""
    defaults: Defaults = Field(default_factory=Defaults)
    """Values for what a job leaves unset. In lists, the job's entries follow these."""
    parallel_queue: Word | None = None
    """The queue for jobs of more than one CPU that name none."""
    memory_request: Literal["PerNode", "PerCPU", "None"] = "PerNode"
    """How the site wants memory asked for: PerNode (the default), PerCPU, or None where it refuses that."""
    max_jobs: int = Field(default=1000, ge=1, le=1_000_000)
    """The most jobs and array tasks in the scheduler at once. The rest wait in turn. By default, 1000."""
    max_concurrent_submissions: int = Field(default=4, ge=1, le=4)
    """The most submit commands that run at once on a login node. By default, 4."""
    stage_on: Literal["Node", "Login"] = "Node"
    """Where inputs, outputs and images are moved: in the job (Node, the default), or on the Login node."""
    apptainer: ApptainerSettings = Field(default_factory=ApptainerSettings)
    """How a batch system runs a job's image."""
    allow_privileged: bool = False
    """Let jobs run privileged. Only on a ClusterBatchBackend of type pod or awsbatch."""
    poll_interval: Duration = "30s"
    """The time between two listings of the queue. By default, 30s."""
    min_poll_interval: Duration = "2s"
    """The least time between two listings, when a job's end brings one forward. By default, 2s."""
    accounting_delay: Duration = "2m"
    """How long a job or its result may take to appear. By default, 2m."""
    pod: PodSettings = Field(default_factory=PodSettings)
    """Settings of type pod."""
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    """Settings of type slurm."""
    lsf: LsfSettings = Field(default_factory=LsfSettings)
    """Settings of type lsf."""
    sge: SgeSettings = Field(default_factory=SgeSettings)
    """Settings of type sge."""
    shell: ShellSettings = Field(default_factory=ShellSettings)
    """Settings of type shell."""
    slurmrest: SlurmRestSettings | None = None
    """Settings of type slurmrest."""
    arc: ArcSettings | None = None
    """Settings of type arc."""
    awsbatch: AwsBatchSettings | None = None
    """Settings of type awsbatch."""
    simulated: SimulatedSettings = Field(default_factory=SimulatedSettings)
    """Settings of type simulated."""
    pool: PoolSettings | None = None
    """Settings of type pool."""

    @property
    def http(self) -> HttpSettings | None:
        """The settings of a backend of type slurmrest or arc, and None for any other."""
        return self.slurmrest or self.arc

    @property
    def has_accounts(self) -> bool:
        """True if each namespace logs in for itself."""
        return self.ssh is not None and self.ssh.credentials == "PerNamespace"

    @property
    def secret_names(self) -> set[str]:
        """The names of the Secrets that hold the backend's credentials."""
        service = self.http or self.awsbatch
        names = {service.secret_name} if service and service.secret_name else set()
        return names | (self.ssh.secret_names if self.ssh else set())


class LabelRequirement(Model):
    """A condition on one label."""

    key: Line
    """A label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label must relate to `values`."""
    values: list[Line] = Field(default_factory=list, max_length=1000)
    """The values for In and NotIn."""

    def matches(self, labels: dict[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Model):
    """Selects objects by their labels, as elsewhere in Kubernetes."""

    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all be present."""
    match_expressions: list[LabelRequirement] = Field(default_factory=list, max_length=64)
    """Requirements that must all hold."""

    def matches(self, labels: dict[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class ClusterBackendSpec(BackendSpec):
    """A backend's spec, with the namespaces that it serves."""

    rules: ClassVar = [
        *BackendSpec.shared_rules,
        rule(
            "!has(self.allowPrivileged) || !self.allowPrivileged || self.type in ['pod', 'awsbatch']",
            "can be true only with type: pod or type: awsbatch",
            fieldPath=".allowPrivileged",
        ),
        rule(
            f"!has(self.virtualNode) || !(self.type in {['pod', 'simulated', *_NEEDED]})",
            "is for a batch system that has a login, such as type: slurm",
            fieldPath=".virtualNode",
        ),
    ]

    namespace_selector: LabelSelector | None = None
    """The namespaces whose jobs it serves: `{}` is all, and absent is none."""
    virtual_node: VirtualNode | None = None
    """Offer a Node that runs ordinary pods here. It needs an operator with --virtual-nodes."""


class Capacity(Model):
    """How busy a backend's site is."""

    total_cpus: int | None = None
    """The CPUs of all nodes that are up, where the site shows them."""
    free_cpus: int | None = None
    """Those of them that no job holds."""
    queued_jobs: int = 0
    """The user's waiting jobs, whoever submitted them."""
    running_jobs: int = 0
    """The user's running jobs."""


class QueueLimits(Model):
    """One of a site's queues, and the most that it gives to a job. An absent limit is none, or not known."""

    name: str
    """The name to give in `spec.queue`."""
    default: bool | None = None
    """It takes the jobs that name no queue."""
    closed: bool | None = None
    """It starts no jobs at the moment."""
    time_limit: str | None = None
    """The longest time limit."""
    nodes: int | None = None
    """The most nodes."""
    cpus: int | None = None
    """The most CPUs, on all nodes together."""
    cpus_per_node: int | None = None
    """The most CPUs on one node."""
    memory_per_node: str | None = None
    """The most memory on one node."""
    gpus_per_node: int | None = None
    """The most GPUs on one node."""


class SiteStatus(Model):
    """Whether a login can take jobs, and what the operator knows of its site."""

    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready, with the cause when it is false."""
    version: str | None = None
    """The scheduler's version."""
    capacity: Capacity | None = None
    """How busy it was at the last look, which comes every ten pollIntervals."""
    queues: list[QueueLimits] | None = None
    """The queues that the site shows to this login, with their limits. They are read once an hour."""
    interactive_login: bool | None = None
    """The latest login needed `jobferry login`, so the operator does not try one by itself."""


class AccountCounts(Model):
    """Counts the namespaces that have used a backend with `credentials: PerNamespace`."""

    total: int = 0
    """All of them. Each has a BackendAccount."""
    ready: int = 0
    """Those whose latest login and poll went well."""
    not_ready: dict[str, int] | None = None
    """The others, by reason."""


class BackendStatus(SiteStatus):
    """Whether a backend can take jobs, and what the operator knows of its site."""

    accounts: AccountCounts | None = None
    """With `credentials: PerNamespace`, how the namespaces' logins fare."""


class BatchBackend(Model):
    """A place where the jobs of one namespace can run."""

    metadata: Metadata
    spec: BackendSpec
    """The system, and how to reach it."""
    status: BackendStatus = Field(default_factory=BackendStatus)
    """Whether it can take jobs."""


class ClusterBatchBackend(BatchBackend):
    """A place where the jobs of several namespaces can run."""

    spec: ClusterBackendSpec
    """The system, how to reach it, and whom it serves."""
