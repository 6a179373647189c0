"""The table of kinds. The CRDs, the operator's caches and the rights that it checks all follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import quote

from jobferry.api import names
from jobferry.api.access import BackendLogin, JobAccess
from jobferry.api.account import BackendAccount
from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.schedule import CronBatchJob
from jobferry.api.schema import Model


@dataclass(frozen=True)
class Resource:
    """Says where the API server keeps the objects of one kind."""

    group: str
    version: str
    plural: str

    def path(self, namespace: str = "", name: str = "") -> str:
        """Return the API path of one object, or of the collection if no name is given."""
        parts = ["apis", self.group] if self.group else ["api"]
        parts += [self.version, *(["namespaces", namespace] if namespace else []), self.plural]
        return "".join(f"/{quote(part, safe='')}" for part in [*parts, *([name] if name else [])])

    def path_of(self, body: dict[str, Any]) -> str:
        return self.path(body["metadata"].get("namespace", ""), body["metadata"]["name"])

    def subresource(self, name: str) -> "Resource":
        """A part such as `status`, in the form that RBAC names it."""
        return replace(self, plural=f"{self.plural}/{name}")


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False
    """It shows only with `-o wide`."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What the CRD of one of jobferry's own kinds is made from. The model's class names the kind."""

    model: type[Model]
    short_name: str
    columns: Sequence[Column]
    selectable: Sequence[str] = ()
    """The paths that a field selector may name."""


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of object that the operator works with."""

    resource: Resource
    verbs: Sequence[str]
    """What the operator does with its objects. It has a cache of each kind that it may watch."""
    readable_parts: Sequence[str] = ()
    """The subresources that the operator reads."""
    namespaced: bool = True
    selector: str = ""
    """The labels of the objects that the cache holds. Empty for all."""
    definition: Definition | None = None
    """Only jobferry's own kinds have one. The operator writes their status."""
    only_for: Literal["capacity", "lease"] | None = None
    """The one feature that needs it. Such rights are granted and checked apart from the others."""

    @property
    def is_watched(self) -> bool:
        return "watch" in self.verbs


JOBS = Resource(names.GROUP, names.VERSION, "batchjobs")
BACKENDS = Resource(names.GROUP, names.VERSION, "batchbackends")
CLUSTER_BACKENDS = Resource(names.GROUP, names.VERSION, "clusterbatchbackends")
ACCESSES = Resource(names.GROUP, names.VERSION, "jobaccesses")
ACCOUNTS = Resource(names.GROUP, names.VERSION, "backendaccounts")
LOGINS = Resource(names.GROUP, names.VERSION, "backendlogins")
SCHEDULES = Resource(names.GROUP, names.VERSION, "cronbatchjobs")
PODS = Resource("", "v1", "pods")
NODES = Resource("", "v1", "nodes")
SECRETS = Resource("", "v1", "secrets")
CONFIG_MAPS = Resource("", "v1", "configmaps")
EVENTS = Resource("", "v1", "events")
NAMESPACES = Resource("", "v1", "namespaces")
SERVICES = Resource("", "v1", "services")
LEASES = Resource("coordination.k8s.io", "v1", "leases")

_AGE = Column("Age", ".metadata.creationTimestamp", "date")
_READY = '.status.conditions[?(@.type=="Ready")]'
_JOB_COLUMNS = (
    Column("Backend", ".status.backend"),
    Column("Native-ID", ".status.nativeId"),
    Column("Phase", ".status.phase"),
    Column("Reason", ".status.reason"),
    Column("Exit", ".status.exitCode", "integer"),
    Column("Tasks", ".status.tasks.progress"),
    Column("Privileged", ".status.privileged.granted", "boolean"),
    _AGE,
    Column("Message", ".status.message", wide=True),
)
_BACKEND_COLUMNS = (
    Column("Type", ".spec.type"),
    Column("Ready", f"{_READY}.status"),
    Column("Reason", f"{_READY}.reason"),
    Column("Version", ".status.version"),
    _AGE,
    Column("CPUs", ".status.capacity.totalCpus", "integer", wide=True),
    Column("Free", ".status.capacity.freeCpus", "integer", wide=True),
    Column("Queued", ".status.capacity.queuedJobs", "integer", wide=True),
    Column("Running", ".status.capacity.runningJobs", "integer", wide=True),
    Column("Message", f"{_READY}.message", wide=True),
)
_CLUSTER_BACKEND_COLUMNS = (
    *_BACKEND_COLUMNS,
    Column("Accounts", ".status.accounts.total", "integer", wide=True),
    Column("Accounts-Ready", ".status.accounts.ready", "integer", wide=True),
)
_SCHEDULE_COLUMNS = (
    Column("Schedule", ".spec.schedule"),
    Column("Timezone", ".spec.timeZone"),
    Column("Reason", f"{_READY}.reason"),
    Column("Active", ".status.active[0]"),
    Column("Last-Schedule", ".status.lastScheduleTime", "date"),
    Column("Last-Success", ".status.lastSuccessfulTime", "date"),
    Column("Next", ".status.nextScheduleTime"),
    _AGE,
    Column("Message", f"{_READY}.message", wide=True),
)
_ACCOUNT_COLUMNS = (Column("User", ".status.user"), *_BACKEND_COLUMNS[1:])

KINDS = (
    Kind(
        resource=JOBS,
        verbs=("get", "list", "watch", "create", "patch", "delete"),
        definition=Definition(
            model=BatchJob,
            short_name="bj",
            columns=_JOB_COLUMNS,
            selectable=(".status.phase", ".status.reason", ".status.backend", ".spec.backend"),
        ),
    ),
    Kind(
        resource=BACKENDS,
        verbs=("list", "watch", "patch"),
        definition=Definition(model=BatchBackend, short_name="bb", columns=_BACKEND_COLUMNS),
    ),
    Kind(
        resource=CLUSTER_BACKENDS,
        verbs=("list", "watch", "patch"),
        namespaced=False,
        definition=Definition(model=ClusterBatchBackend, short_name="cbb", columns=_CLUSTER_BACKEND_COLUMNS),
    ),
    Kind(
        resource=ACCESSES,
        verbs=("list", "watch", "delete"),
        definition=Definition(model=JobAccess, short_name="bja", columns=(Column("Job", ".spec.job"), _AGE)),
    ),
    Kind(
        resource=ACCOUNTS,
        verbs=("list", "watch", "create", "delete"),
        definition=Definition(model=BackendAccount, short_name="bba", columns=_ACCOUNT_COLUMNS),
    ),
    Kind(
        resource=LOGINS,
        verbs=("list", "watch", "delete"),
        definition=Definition(
            model=BackendLogin, short_name="bbl", columns=(Column("Backend", ".spec.backend"), _AGE)
        ),
    ),
    Kind(
        resource=SCHEDULES,
        verbs=("list", "watch"),
        definition=Definition(model=CronBatchJob, short_name="cbj", columns=_SCHEDULE_COLUMNS),
    ),
    Kind(
        resource=PODS,
        verbs=("get", "list", "watch", "create", "patch", "delete"),
        readable_parts=("log",),
        selector=names.TOKEN_LABEL,
    ),
    Kind(resource=SECRETS, verbs=("get",)),
    Kind(resource=CONFIG_MAPS, verbs=("get", "create", "patch")),
    Kind(resource=EVENTS, verbs=("list", "create")),
    Kind(resource=NAMESPACES, verbs=("list", "watch"), namespaced=False),
    Kind(resource=NODES, verbs=("list",), namespaced=False, only_for="capacity"),
    Kind(resource=LEASES, verbs=("get", "create", "patch"), only_for="lease"),
)
