"""Keeps a worker running for each backend, and each backend's status true."""

import asyncio
import base64
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from jobferry import clock
from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.backend import BackendSpec, BackendStatus, BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.meta import Metadata
from jobferry.backends import registry
from jobferry.backends.contract import BackendContext
from jobferry.controller.backend.leaving import Leaving
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.backend.selection import choose, find
from jobferry.controller.backend.usage import backend_key, find_user
from jobferry.controller.options import Options
from jobferry.controller.readers import Readers
from jobferry.controller.writer import Writer
from jobferry.dispatch.log_tail import LogTailReader
from jobferry.dispatch.worker import BackendWorker
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Key
from jobferry.kube.caches import Caches
from jobferry.kube.client import SECRETS, Api, ApiError, Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.lifecycle.conditions import condition
from jobferry.lifecycle.evidence import Retryable
from jobferry.metrics import Meter

_PLAIN_PODS = BatchBackend(metadata=Metadata(name="pod"), spec=BackendSpec(type="pod"))
# `kubectl delete -f` removes a backend and its jobs one after the other, and the jobs need it to clean up.
_DELETION_GRACE = 3
_REWRITE_PAUSE = 60

log = logging.getLogger(__name__)


@dataclass
class _BackendState:
    """Holds what one reconcile of a backend leaves for the next."""

    written: object = None
    """What this operator last wrote into the backend's status."""
    next_rewrite: float = 0
    """The earliest time to write the same again, should another operator have overwritten it."""
    user: Key | None = None
    """The job that last kept it from being deleted."""
    leaving: Leaving | None = None


class BackendReconciler:
    """Starts and retires the backends' workers, writes their status, and finds the backend of a job."""

    def __init__(self, api: Api, caches: Caches, writer: Writer, options: Options) -> None:
        self._api, self._caches, self._writer, self._options = api, caches, writer, options
        self.on_job_news: Callable[[Key], None] = lambda key: None
        self.on_change: Callable[[str | None], None] = lambda namespace: None
        """Called when the jobs of a namespace, or with None those of all, may now fare differently."""
        self.readers = Readers(caches.jobs)
        self.queue = WorkQueue("Backend", self._reconcile)
        self._running: dict[Key, RunningBackend] = {}
        self._pools: dict[Key, BatchBackend] = {}
        self._states: dict[Key, _BackendState] = {}
        self._retiring: dict[asyncio.Task[None], RunningBackend] = {}
        self._namespace_labels: dict[str, dict[str, str]] = {}
        self._plain_pods = self._start("", _PLAIN_PODS)
        for cache in (caches.backends, caches.cluster_backends):
            cache.listeners.append(self._update)
        caches.namespaces.listeners.append(self._namespace_changed)

    def __iter__(self) -> Iterator[RunningBackend]:
        return iter(self._running.values())

    def pools(self) -> list[Pool]:
        """Return every pool, with the members that its own namespace sees."""
        return [self._pool(resource, key[0]) for key, resource in self._pools.items()]

    def chosen_by(self, job: BatchJob) -> RunningBackend | Pool | Retryable:
        """Return the backend that the job's spec leads to, or why there is none."""
        namespace = job.metadata.namespace
        choice = choose(job, self._resources(), self._labels(namespace))
        if isinstance(choice, BatchBackend):
            return self._running.get(_key(choice)) or self._pool(choice, namespace)
        return choice or self._plain_pods

    def named(self, name: str, namespace: str) -> RunningBackend | str:
        """Return the backend of this name that the namespace may use, or why there is none."""
        found = find(name, None, namespace, self._resources(), self._labels(namespace))
        assert found
        if isinstance(found, Retryable):
            return found.message
        return self._running.get(_key(found)) or f"Backend {name} is a pool; name one of its members"

    def _resources(self) -> list[BatchBackend]:
        return [*(running.resource for running in self._running.values()), *self._pools.values()]

    def _labels(self, namespace: str) -> dict[str, str]:
        return self._namespace_labels.get(namespace, {})

    def _namespace_changed(self, key: Key, body: Object) -> None:
        """Keep a namespace's labels, and reconcile its jobs and pools if they have changed.

        Its labels decide which ClusterBatchBackends it may use, and nothing else about it matters here.
        """
        name, before = key[1], self._namespace_labels.pop(key[1], {})
        if self._caches.namespaces.version(key):
            self._namespace_labels[name] = body["metadata"].get("labels", {})
        if self._labels(name) != before:
            self._changed(name)

    def _pool(self, resource: BatchBackend, namespace: str) -> Pool:
        """Look up a pool's members. Those of a ClusterBatchBackend are of its own kind."""
        kind = None if resource.metadata.namespace else names.CLUSTER_BACKEND

        def look_up(name: str) -> RunningBackend | BatchBackend | str:
            if not namespace:
                return (
                    self._running.get(("", name))
                    or self._pools.get(("", name))
                    or f"There is no {kind} named {name}"
                )
            found = find(name, kind, namespace, self._resources(), self._labels(namespace))
            assert found
            return found.message if isinstance(found, Retryable) else self._running.get(_key(found)) or found

        return Pool.of(resource, look_up)

    def _changed(self, namespace: str | None = None) -> None:
        """Reconcile the pools and jobs that a change of backends may affect, in one namespace or in all."""
        for key in self._pools:
            if namespace in (None, key[0]):
                self.queue.add(key)
        self.on_change(namespace)

    def at(self, placement: Placement, namespace: str) -> RunningBackend | None:
        """Return the backend that a placement names.

        It returns None if that backend is gone, or now has a type that would misread the job.
        """
        running = self._running.get(backend_key(placement, namespace)) if placement.kind else self._plain_pods
        old_type = placement.site.partition(":")[0]
        return running if running and registry.can_take_over(running.resource.spec.type, old_type) else None

    def credentials_in(self, namespace: str) -> set[str]:
        """Return the names of the Secrets in a namespace that backends log in with."""
        return {
            name
            for (home, _), running in self._running.items()
            if (home or self._api.namespace) == namespace
            for name in running.resource.spec.secret_names
        }

    async def close(self) -> None:
        """Cancel all workers, including those that are being retired, and wait for them to end."""
        tasks = [running.task for running in (self._plain_pods, *self._running.values())]
        tasks += [task for retiring, old in self._retiring.items() for task in (retiring, old.task)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _body(self, key: Key) -> Object | None:
        return self._caches.backends_of(key).get(key)

    def _update(self, key: Key, _: Object) -> None:
        """Start, replace or retire the worker of a backend that has changed."""
        running, resource, pool = self._running.get(key), self._parse(key), self._pools.pop(key, None)
        before = running.resource if running else pool
        same = before is not None and resource is not None and _same_spec(before, resource)
        if running and not same:
            self._retire(self._running.pop(key))
        if resource is None:
            self._states.pop(key, None)
        elif resource.spec.pool:
            self._pools[key] = resource
        elif running and same:
            running.resource = resource
        else:
            self._running[key] = self._start(type(resource).__name__, resource)
        self.queue.add(key)
        if not (before and resource and same and _for_choice(before) == _for_choice(resource)):
            self._changed()

    def _parse(self, key: Key) -> BatchBackend | None:
        """Parse a backend from the cache. Return None if it is gone or this operator cannot understand it."""
        body = self._body(key)
        if body and body["spec"]["type"] not in registry.TYPES:
            log.error("Backend %s has type %s, which this operator lacks", key, body["spec"]["type"])
            return None
        try:
            return (BatchBackend if key[0] else ClusterBatchBackend).model_validate(body) if body else None
        except ValidationError as error:
            log.error(
                "Backend %s does not fit this operator's CRDs: %s", key, error.errors(include_input=False)
            )
            return None

    def _retire(self, running: RunningBackend) -> None:
        """Stop a worker in the background, and then drop its metrics unless another has replaced it."""

        def retired(task: asyncio.Task[None]) -> None:
            del self._retiring[task]
            if running.key not in self._running:
                running.worker.meter.retire()

        task = asyncio.create_task(running.retire())
        self._retiring[task] = running
        task.add_done_callback(retired)

    def _start(self, kind: str, resource: BatchBackend) -> RunningBackend:
        """Create the backend that a resource describes, and start a worker for it."""
        key = resource.metadata.namespace, resource.metadata.name
        context = BackendContext(
            api=self._api,
            pods=self._caches.pods,
            read_secret=partial(self._read_secret, key[0] or self._api.namespace),
            meter=Meter(*key[::-1]),
            is_read=lambda namespace, folder_id: bool(self.readers.one_of(namespace, folder_id)),
            allow_local=self._options.allow_local,
            suffix=self._options.suffix,
            allowed_hosts=self._options.allowed_hosts,
        )

        def on_health() -> None:
            self.queue.add(key)
            self._changed()

        worker = BackendWorker(
            key,
            registry.create(resource, context),
            context.meter,
            on_news=lambda job: self.on_job_news(job),
            on_health=on_health,
            on_capacity=lambda: self.queue.add(key),
        )
        # A second submission in the middle of its predecessor's would find no receipt yet.
        predecessors = [
            task
            for task, old in self._retiring.items()
            if (old.key, old.worker.backend.site) == (key, worker.backend.site)
        ]
        task = asyncio.create_task(worker.run(after=predecessors))
        return RunningBackend(kind, resource, worker, task, LogTailReader(worker.backend))

    async def _read_secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        try:
            secret = await self._api.get(SECRETS.path(namespace, name))
        except ApiError as error:
            raise BackendError(
                NotReadyReason.MISSING_REFERENCE, f"Cannot read Secret {name}: {error}"
            ) from error
        return secret and {field: base64.b64decode(value) for field, value in secret.get("data", {}).items()}

    async def _reconcile(self, key: Key) -> None:
        """Write a backend's status, and keep its finalizer until it is deleted and no job needs it."""
        running, body, cache = self._running.get(key), self._body(key), self._caches.backends_of(key)
        resource = running.resource if running else self._pools.get(key)
        if resource is None or body is None:
            return None
        metadata, state = resource.metadata, self._states.setdefault(key, _BackendState())
        has_finalizer = names.FINALIZER in metadata.finalizers
        # No job is pinned to a pool, so a pool needs no finalizer.
        if running and not metadata.deletion_timestamp and not has_finalizer:
            return await self._writer.finalizer(cache, body, present=True)
        if metadata.deletion_timestamp and has_finalizer:
            if (clock.now() - metadata.deletion_timestamp).total_seconds() >= _DELETION_GRACE:
                state.user = await find_user(self._caches.jobs, key, state.user)
                if state.user is None and await self._has_removed_secrets(running, state):
                    return await self._writer.finalizer(cache, body, present=False)
            self.queue.add_later(key, _DELETION_GRACE)
        return await self._write_status(resource, body, running, state)

    async def _has_removed_secrets(self, running: RunningBackend | None, state: _BackendState) -> bool:
        """True once a deleted backend has removed the Secrets that it can. An Event names any that stay."""
        if running is None:
            return True
        if not state.leaving or state.leaving.running is not running:
            state.leaving = Leaving(running, self._caches.jobs, self.readers)
        if not await state.leaving.is_done():
            return False
        if warning := state.leaving.warning():
            self._writer.event(running.kind, running.resource.metadata, "SecretsLeft", warning, warning=True)
        return True

    async def _write_status(
        self, resource: BatchBackend, body: Object, running: RunningBackend | None, state: _BackendState
    ) -> None:
        """Write the backend's status if it has changed, and post an Event if its reason has."""
        key, before = _key(resource), resource.status
        failure = running.worker.not_ready if running else self._pool(resource, key[0]).not_ready
        status = _status(resource, failure, running.worker if running else None)
        if status == before:
            return
        # Two operators may see a backend differently, and must not overwrite each other in a tight loop.
        view = status.observed_generation, status.version, status.capacity, str(failure)
        if view == state.written and (pause := state.next_rewrite - clock.monotonic()) > 0:
            self.queue.add_later(key, pause)
        elif await self._writer.status(self._caches.backends_of(key), body, status.to_json()):
            state.written, state.next_rewrite = view, clock.monotonic() + _REWRITE_PAUSE
            ready, kind = status.conditions[0], type(resource).__name__
            if [old.reason for old in before.conditions] != [ready.reason]:
                warning = ready.reason not in ("Ready", NotReadyReason.CONNECTING)
                self._writer.event(kind, resource.metadata, ready.reason, ready.message, warning=warning)


def _key(resource: BatchBackend) -> Key:
    return resource.metadata.namespace, resource.metadata.name


def _same_spec(old: BatchBackend, new: BatchBackend) -> bool:
    return old.metadata.uid == new.metadata.uid and old.spec == new.spec


def _for_choice(resource: BatchBackend) -> object:
    """Return what, besides its spec, decides whether jobs choose a backend."""
    return resource.metadata.annotations.get(names.DEFAULT_ANNOTATION), resource.metadata.deletion_timestamp


def _status(
    resource: BatchBackend, failure: BackendError | None, worker: BackendWorker | None
) -> BackendStatus:
    """Build a backend's status from its failure, if any, and from what its worker has learned."""
    before, generation = resource.status, resource.metadata.generation
    # A restart of the operator is no news about the backend.
    if failure and failure.reason is NotReadyReason.CONNECTING and before.observed_generation == generation:
        return before
    reason, message = (failure.reason.value, str(failure)) if failure else ("Ready", "It takes jobs")
    ready = condition(
        "Ready",
        not failure,
        reason,
        message,
        earlier=before.conditions,
        generation=generation,
        now=clock.now(),
    )
    return BackendStatus(
        observed_generation=generation,
        conditions=[ready],
        version=(worker.version or before.version) if worker else None,
        capacity=(worker.capacity or before.capacity) if worker else None,
    )
