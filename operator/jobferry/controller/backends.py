"""Keeps a poller running for each backend, and each backend's status true."""

import asyncio
import base64
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from pydantic import ValidationError

from jobferry.api import formats, names
from jobferry.api.attempt import Placement
from jobferry.api.backend import BackendSpec, BackendStatus, BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.meta import Metadata
from jobferry.api.status import JobStatus
from jobferry.backends import registry
from jobferry.backends.contract import Services
from jobferry.cache import Key
from jobferry.controller.caches import Caches
from jobferry.controller.choice import choose, find
from jobferry.controller.last_words import Listener
from jobferry.controller.options import Options
from jobferry.controller.poller import Poller
from jobferry.controller.pools import Pool
from jobferry.controller.served import Served
from jobferry.controller.work_queue import WorkQueue
from jobferry.controller.writer import Writer, now
from jobferry.errors import BackendError, Trouble
from jobferry.kube import SECRETS, Api, ApiError, Object
from jobferry.lifecycle.conditions import condition
from jobferry.lifecycle.evidence import Deferred
from jobferry.metrics import Meter

_PLAIN_PODS = BatchBackend(metadata=Metadata(name="pod"), spec=BackendSpec(type="pod"))
# `kubectl delete -f` removes a backend and its jobs one after the other, and the jobs need it to clean up.
_DELETION_GRACE = 3
_REWRITE_PAUSE = 60

log = logging.getLogger(__name__)


class Backends:
    def __init__(self, api: Api, caches: Caches, writer: Writer, options: Options) -> None:
        self._api, self._caches, self._writer, self._options = api, caches, writer, options
        self.on_job_news: Callable[[Key], None] = lambda key: None
        self.on_change: Callable[[], None] = lambda: None
        self.queue = WorkQueue("Backend", self._reconcile)
        self._served: dict[Key, Served] = {}
        self._pools: dict[Key, BatchBackend] = {}
        self._written: dict[Key, tuple[object, float]] = {}
        """What this operator last had to say in a backend's status, and when it may say that again."""
        self._plain_pods = self._serve("", _PLAIN_PODS)
        for cache in (caches.backends, caches.cluster_backends):
            cache.listeners.append(self._update)
        caches.namespaces.listeners.append(lambda *_: self._reconsider_pools())

    def __iter__(self) -> Iterator[Served]:
        return iter(self._served.values())

    def pools(self) -> list[Pool]:
        """Each as its own namespace sees it."""
        return [self._pool(resource, key[0]) for key, resource in self._pools.items()]

    def chosen_by(self, job: BatchJob) -> Served | Pool | Deferred:
        namespace = job.metadata.namespace
        choice = choose(job, self._resources(), self._labels(namespace))
        if isinstance(choice, BatchBackend):
            return self._served.get(_key(choice)) or self._pool(choice, namespace)
        return choice or self._plain_pods

    def _resources(self) -> list[BatchBackend]:
        return [*(served.resource for served in self._served.values()), *self._pools.values()]

    def _labels(self, namespace: str) -> dict[str, str]:
        body = self._caches.namespaces.get(("", namespace))
        return dict(body["metadata"].get("labels", {})) if body else {}

    def _pool(self, resource: BatchBackend, namespace: str) -> Pool:
        """The members of a ClusterBatchBackend are of its own kind, whatever a namespace calls its own."""
        kind = None if resource.metadata.namespace else names.CLUSTER_BACKEND

        def look_up(name: str) -> Served | BatchBackend | str:
            if not namespace:
                return (
                    self._served.get(("", name))
                    or self._pools.get(("", name))
                    or f"There is no {kind} named {name}"
                )
            found = find(name, kind, namespace, self._resources(), self._labels(namespace))
            assert found
            return found.message if isinstance(found, Deferred) else self._served.get(_key(found)) or found

        return Pool.of(resource, look_up)

    def _changed(self) -> None:
        self._reconsider_pools()
        self.on_change()

    def _reconsider_pools(self) -> None:
        for key in self._pools:
            self.queue.add(key)

    def at(self, placement: Placement, namespace: str) -> Served | None:
        """None too where its type has changed to one that would misread what the old one left."""
        served = self._served.get(backend_key(placement, namespace)) if placement.kind else self._plain_pods
        types = {placement.site.partition(":")[0], served.resource.spec.type if served else ""}
        return served if len(types) == 1 or types <= registry.DRIVERS.keys() else None

    def credentials_in(self, namespace: str) -> set[str]:
        """The Secrets of a namespace that backends log in with."""
        return {
            name
            for (home, _), served in self._served.items()
            if (home or self._api.namespace) == namespace
            for name in served.resource.spec.secret_names
        }

    async def close(self) -> None:
        tasks = [served.task for served in (self._plain_pods, *self._served.values())]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _body(self, key: Key) -> Object | None:
        return self._caches.backends_of(key).get(key)

    def _update(self, key: Key, _: Object) -> None:
        served, resource, pool = self._served.get(key), self._parse(key), self._pools.pop(key, None)
        before = served.resource if served else pool
        same = before is not None and resource is not None and _same_spec(before, resource)
        if served and not same:
            self._served.pop(key).task.cancel()
        if resource is None:
            self._written.pop(key, None)
        elif resource.spec.pool:
            self._pools[key] = resource
        elif served and same:
            served.resource = resource
        else:
            self._served[key] = self._serve(type(resource).__name__, resource)
        if served and key not in self._served:
            served.poller.meter.retire()
        self.queue.add(key)
        if not (before and resource and same and _for_choice(before) == _for_choice(resource)):
            self._changed()

    def _parse(self, key: Key) -> BatchBackend | None:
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

    def _serve(self, kind: str, resource: BatchBackend) -> Served:
        key = resource.metadata.namespace, resource.metadata.name
        services = Services(
            api=self._api,
            pods=self._caches.pods,
            read_secret=partial(self._read_secret, key[0] or self._api.namespace),
            meter=Meter(*key[::-1]),
            allow_local=self._options.allow_local,
            suffix=self._options.suffix,
            allowed_hosts=self._options.allowed_hosts,
        )

        def on_health() -> None:
            self.queue.add(key)
            self._changed()

        poller = Poller(
            key,
            registry.create(resource, services),
            services.meter,
            on_news=lambda job: self.on_job_news(job),
            on_health=on_health,
            on_capacity=lambda: self.queue.add(key),
        )
        return Served(kind, resource, poller, asyncio.create_task(poller.run()), Listener(poller.backend))

    async def _read_secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        try:
            secret = await self._api.get(SECRETS.path(namespace, name))
        except ApiError as error:
            raise BackendError(Trouble.MISSING_REFERENCE, f"Cannot read Secret {name}: {error}") from error
        return secret and {field: base64.b64decode(value) for field, value in secret.get("data", {}).items()}

    async def _reconcile(self, key: Key) -> None:
        served, body, cache = self._served.get(key), self._body(key), self._caches.backends_of(key)
        resource = served.resource if served else self._pools.get(key)
        if resource is None or body is None:
            return None
        metadata = resource.metadata
        held = names.FINALIZER in metadata.finalizers
        # No job is pinned to a pool.
        if served and not metadata.deletion_timestamp and not held:
            return await self._writer.finalizer(cache, body, present=True)
        if metadata.deletion_timestamp and held:
            if (now() - metadata.deletion_timestamp).total_seconds() >= _DELETION_GRACE and not self._in_use(
                key
            ):
                return await self._writer.finalizer(cache, body, present=False)
            self.queue.add_later(key, _DELETION_GRACE)
        trouble = served.poller.trouble if served else self._pool(resource, key[0]).trouble
        before, status = resource.status, _status(resource, trouble, served.poller if served else None)
        # Two operators may see a backend differently, and must not overwrite each other in a tight loop.
        view = status.observed_generation, status.version, status.capacity, str(trouble)
        last_view, next_rewrite = self._written.get(key, (None, 0))
        pause = next_rewrite - time.monotonic() if view == last_view else 0
        if status != before and pause > 0:
            return self.queue.add_later(key, pause)
        if status != before and await self._writer.status(cache, body, status.to_json()):
            self._written[key] = view, time.monotonic() + _REWRITE_PAUSE
            ready = status.conditions[0]
            if [old.reason for old in before.conditions] != [ready.reason]:
                warning = ready.reason not in ("Ready", Trouble.CONNECTING)
                kind = type(resource).__name__
                self._writer.event(kind, metadata, ready.reason, ready.message, warning=warning)
        return None

    def _in_use(self, key: Key) -> bool:
        for job_key in self._caches.jobs:
            body = self._caches.jobs.get(job_key)
            if body is None or key[0] not in ("", job_key[0]):
                continue
            if formats.later_status(body):
                if body["status"].get("backend") == key[1]:
                    return True
                continue
            status = JobStatus.model_validate(body.get("status", {}))
            places = [status.pinned] if status.pinned else []
            places += status.folders if "deletionTimestamp" in body["metadata"] else []
            places += (status.leftovers or []) if status.expired else []
            if any(backend_key(place, job_key[0]) == key for place in places):
                return True
        return False


def backend_key(placement: Placement, namespace: str) -> Key:
    """Empty for pods that run without a backend."""
    return namespace if placement.kind == names.BACKEND else "", placement.name if placement.kind else ""


def _key(resource: BatchBackend) -> Key:
    return resource.metadata.namespace, resource.metadata.name


def _same_spec(old: BatchBackend, new: BatchBackend) -> bool:
    return old.metadata.uid == new.metadata.uid and old.spec == new.spec


def _for_choice(resource: BatchBackend) -> object:
    return resource.metadata.annotations.get(names.DEFAULT_ANNOTATION), resource.metadata.deletion_timestamp


def _status(resource: BatchBackend, trouble: BackendError | None, poller: Poller | None) -> BackendStatus:
    before, generation = resource.status, resource.metadata.generation
    # A restart of the operator is no news about the backend.
    if trouble and trouble.trouble is Trouble.CONNECTING and before.observed_generation == generation:
        return before
    reason, message = (trouble.trouble.value, str(trouble)) if trouble else ("Ready", "It takes jobs")
    ready = condition(
        "Ready", not trouble, reason, message, earlier=before.conditions, generation=generation, now=now()
    )
    return BackendStatus(
        observed_generation=generation,
        conditions=[ready],
        version=(poller.report.version or before.version) if poller else None,
        capacity=(poller.capacity or before.capacity) if poller else None,
    )
