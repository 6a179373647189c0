"""Which backend a job asks for, and which ones it may have."""

from collections.abc import Iterable

from jobferry.api import names
from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.lifecycle.evidence import Retryable


def choose(
    job: BatchJob, backends: Iterable[BatchBackend], namespace_labels: dict[str, str]
) -> BatchBackend | Retryable | None:
    """Return the backend that a job asks for, or why it must wait, or None if it runs as a plain pod."""
    spec = job.spec
    found = find(spec.backend, spec.backend_kind, job.metadata.namespace, backends, namespace_labels)
    if found is None and (spec.backend_kind or not spec.image):
        message = "There is no default backend. Set spec.backend, or spec.image to run as a pod"
        return Retryable(Reason.BACKEND_NOT_FOUND, message)
    return found


def find(
    name: str | None,
    kind: str | None,
    namespace: str,
    backends: Iterable[BatchBackend],
    namespace_labels: dict[str, str],
) -> BatchBackend | Retryable | None:
    """Return the backend of this name that the namespace may use, or why there is none.

    Without a name it looks for the default backend, and returns None if there is none. The namespace's own
    backends go before those of the cluster.
    """
    named = [
        backend
        for backend in backends
        if backend.metadata.namespace in ("", namespace)
        and kind in (None, type(backend).__name__)
        and not backend.metadata.deletion_timestamp
        and (backend.metadata.name == name if name else _is_default(backend))
    ]
    own = [backend for backend in named if backend.metadata.namespace]
    usable = own or [backend for backend in named if serves(backend, namespace_labels)]
    if len(usable) == 1:
        return usable[0]
    if usable:
        listed = ", ".join(sorted(backend.metadata.name for backend in usable))
        message = f"Several backends are the default ({listed}); name one in spec.backend"
    elif name and named:
        message = f"The namespaceSelector of backend {name} leaves out namespace {namespace}"
    elif name:
        message = f"There is no {kind or 'backend'} named {name} for namespace {namespace}"
    else:
        return None
    return Retryable(Reason.BACKEND_NOT_FOUND, message)


def _is_default(backend: BatchBackend) -> bool:
    return backend.metadata.annotations.get(names.DEFAULT_ANNOTATION) == "true"


def serves(backend: BatchBackend, namespace_labels: dict[str, str]) -> bool:
    """True if this is a ClusterBatchBackend whose namespaceSelector matches the labels."""
    selector = backend.spec.namespace_selector if isinstance(backend, ClusterBatchBackend) else None
    return selector is not None and selector.matches(namespace_labels)
