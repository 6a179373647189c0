"""Keeps a worker running for each backend, and each backend's status true."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from pydantic import ValidationError

from jobferry import clock, metrics
from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.backend import BackendSpec, BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.meta import Metadata
from jobferry.backends import registry
from jobferry.controller.accounts import Account, AccountReconciler
from jobferry.controller.backend.leaving import Leaving
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.running import RunningBackend, account_line
from jobferry.controller.backend.selection import choose, find, serves
from jobferry.controller.backend.status import StatusWriter, status_of
from jobferry.controller.backend.usage import backend_key, find_user
from jobferry.controller.backend.workers import Workers
from jobferry.controller.options import Options
from jobferry.controller.readers import Readers
from jobferry.errors import BackendError
from jobferry.kube.cache import Key
from jobferry.kube.caches import Caches
from jobferry.kube.client import Api, Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.lifecycle.evidence import Retryable

_PLAIN_PODS = BatchBackend(metadata=Metadata(name="pod"), spec=BackendSpec(type="pod"))
# `kubectl delete -f` removes a backend and its jobs one after the other, and the jobs need it to clean up.
_DELETION_GRACE = 3
_CONNECT_PATIENCE = 40

log = logging.getLogger(__name__)


@dataclass
class _BackendState:
    """Holds what one reconcile of a backend leaves for the next."""

    user: Key | None = None
    """The job that last kept it from being deleted."""
    leaving: dict[RunningBackend, Leaving] = field(default_factory=dict)


class BackendReconciler:
    """Starts and retires the backends' workers, writes their status, and finds the backend of a job."""

    def __init__(self, api: Api, caches: Caches, writer: Writer, options: Options) -> None:
        self._api, self._caches, self._writer = api, caches, writer
        self.on_job_news: Callable[[Key], None] = lambda key: None
        self.on_change: Callable[[str | None], None] = lambda namespace: None
        """Called when the jobs of a namespace, or with None those of all, may now fare differently."""
        self.readers = Readers(caches.jobs)
        self.queue = WorkQueue("Backend", self._reconcile)
        self._running: dict[Key, RunningBackend] = {}
        self._pools: dict[Key, BatchBackend] = {}
        self._states: dict[Key, _BackendState] = {}
        self._status = StatusWriter(writer, self.queue)
        self._workers = Workers(api, caches.pods, options, self.readers, lambda job: self.on_job_news(job))
        self.accounts = AccountReconciler(
            api,
            caches,
            writer,
            self._workers,
            serves=lambda resource, namespace: serves(resource, self._labels(namespace)),
            on_change=self._changed,
            on_counts=self.queue.add,
        )
        self._namespace_labels: dict[str, dict[str, str]] = {}
        self._namespace_uids: dict[str, str] = {}
        self._plain_pods = self._start("", _PLAIN_PODS, None)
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
            return self._running_for(_key(choice), namespace) or self._pool(choice, namespace)
        return choice or self._plain_pods

    def named(self, name: str, namespace: str) -> RunningBackend | str:
        """Return the backend of this name that the namespace may use, or why there is none."""
        found = find(name, None, namespace, self._resources(), self._labels(namespace))
        assert found
        if isinstance(found, Retryable):
            return found.message
        running = self._running_for(_key(found), namespace)
        return running or f"Backend {name} is a pool; name one of its members"

    async def used_by(self, namespace: str) -> list[RunningBackend]:
        """Return the backends on which a namespace may have run jobs, in this cluster or an earlier one."""
        labels = self._labels(namespace)
        shared = (one for key, one in self._running.items() if not key[0] and serves(one.resource, labels))
        own = (one for key, one in self._running.items() if key[0] == namespace)
        found = [*own, *shared]
        for name, resource in self.accounts.resources().items():
            was_used = self._caches.accounts.version((namespace, name))
            if was_used or (serves(resource, labels) and await self._has_login(resource, namespace)):
                found += filter(None, [self._running_for(("", name), namespace)])
        return found

    async def _has_login(self, resource: BatchBackend, namespace: str) -> bool:
        name = resource.spec.ssh and resource.spec.ssh.secret_name
        try:
            return bool(name and await self._workers.read_secret(namespace, name))
        except BackendError:
            return False

    def for_login(self, name: str, namespace: str) -> RunningBackend | str:
        """Return the backend of this name whose Secrets are in the namespace, or why there is none."""
        shared = None if (namespace, name) in self._running else self._running.get(("", name))
        if shared and namespace != self._api.namespace:
            return (
                f"All namespaces share the login of {names.CLUSTER_BACKEND} {name}, so that is made in the"
                f" operator's own: give --namespace {self._api.namespace}"
            )
        # A backend that is being deleted, or has dropped the namespace, still has jobs to follow.
        accounts = [one.running for one in self.accounts.in_namespace(namespace) if one.is_in_use]
        account = next((one for one in accounts if one.name == name), None)
        return shared or self._running.get((namespace, name)) or account or self.named(name, namespace)

    def _running_for(self, key: Key, namespace: str) -> RunningBackend | None:
        """Return what runs a namespace's jobs on a backend, which may be the namespace's own account."""
        account = None if key[0] or not namespace else self.accounts.get(key[1], namespace)
        return account.running if account else self._running.get(key)

    async def prepare(self, job: BatchJob) -> None:
        """Have a job's accounts know their users before it is reconciled, and connect if it needs them."""
        if not self.accounts.resources():
            return
        key, status, used = (job.metadata.namespace, job.metadata.name), job.status, self._accounts_of(job)
        for account in self.accounts.in_namespace(key[0]):
            if account in used and (job.metadata.deletion_timestamp or not status.finished):
                account.want(key)
            else:
                account.release(key)
        for account in used:
            # One that has ended without a submission may yet find its run in a journal.
            if status.finished and not status.latest_placement:
                account.want()
            await account.refresh()

    async def reach(
        self, namespace: str, subject: BatchJob | RunningBackend, *, connect: bool = True
    ) -> None:
        """Connect the accounts that a user's request needs, and wait a while for that.

        Without `connect`, they only learn their users.
        """
        accounts = (
            self._accounts_of(subject)
            if isinstance(subject, BatchJob)
            else self._accounts_among([subject], namespace)
        )
        for account in accounts:
            await account.refresh(at_once=bool(account.running.worker.not_ready))
        if not (connect and accounts):
            return
        for account in accounts:
            account.want()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CONNECT_PATIENCE):
                await asyncio.gather(*(account.running.worker.check() for account in accounts))

    def _accounts_of(self, job: BatchJob) -> list[Account]:
        """Return the accounts that a job's spec leads to, and those where it has been."""
        namespace, chosen, status = job.metadata.namespace, self.chosen_by(job), job.status
        places = filter(None, [status.latest_placement, status.final_entry, *status.folders])
        return self._accounts_among(
            [
                *(chosen.members if isinstance(chosen, Pool) else [chosen]),
                *(self._running_for(backend_key(place, namespace), namespace) for place in places),
            ],
            namespace,
        )

    def _accounts_among(self, backends: Iterable[object], namespace: str) -> list[Account]:
        wanted = [*backends]
        return [account for account in self.accounts.in_namespace(namespace) if account.running in wanted]

    def _resources(self) -> list[BatchBackend]:
        running = (one.resource for one in self._running.values())
        return [*running, *self._pools.values(), *self.accounts.resources().values()]

    def _labels(self, namespace: str) -> dict[str, str]:
        return self._namespace_labels.get(namespace, {})

    def _namespace_changed(self, key: Key, body: Object) -> None:
        """Keep a namespace's labels, and reconcile its jobs and pools if they have changed.

        Its labels decide which ClusterBatchBackends it may use, and nothing else about it matters here.
        """
        name, before = key[1], self._namespace_labels.pop(key[1], {})
        if self._caches.namespaces.version(key):
            self._namespace_labels[name] = body["metadata"].get("labels", {})
        # Without this, a namespace that is deleted and made again between two lists would pass for the same.
        uid = body["metadata"]["uid"] if self._caches.namespaces.version(key) else ""
        earlier, self._namespace_uids[name] = self._namespace_uids.get(name, uid), uid
        if not uid:
            del self._namespace_uids[name]
            metrics.forget_namespace(name)
        if self._labels(name) != before or earlier != uid:
            self.accounts.namespace_changed(name, is_gone=earlier != uid)
            self._changed(name)

    def _pool(self, resource: BatchBackend, namespace: str) -> Pool:
        """Look up a pool's members. Those of a ClusterBatchBackend are of its own kind."""
        kind = None if resource.metadata.namespace else names.CLUSTER_BACKEND

        def look_up(name: str) -> RunningBackend | BatchBackend | str:
            if not namespace:
                return (
                    self._running.get(("", name))
                    or self._pools.get(("", name))
                    or self.accounts.resources().get(name)
                    or f"There is no {kind} named {name}"
                )
            found = find(name, kind, namespace, self._resources(), self._labels(namespace))
            assert found
            if isinstance(found, Retryable):
                return found.message
            return self._running_for(_key(found), namespace) or found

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
        key = backend_key(placement, namespace)
        running = self._running_for(key, namespace) if placement.kind else self._plain_pods
        for account in self._accounts_among([running], namespace) if running and running.account else ():
            account.want()
        old_type = placement.site.partition(":")[0]
        return running if running and registry.can_take_over(running.resource.spec.type, old_type) else None

    def line_of(self, placement: Placement, namespace: str) -> Key:
        """Return the key under which the places of a job at this placement are counted."""
        key = backend_key(placement, namespace)
        return account_line(namespace, key[1]) if not key[0] and key[1] in self.accounts.resources() else key

    def credentials_in(self, namespace: str) -> set[str]:
        """Return the names of the Secrets in a namespace that backends log in with."""
        # A namespace that is not served today may be tomorrow, or may have been.
        own = {name for one in self.accounts.resources().values() for name in one.spec.secret_names}
        return own | {
            name
            for (home, _), running in self._running.items()
            if (home or self._api.namespace) == namespace
            for name in running.resource.spec.secret_names
        }

    async def close(self) -> None:
        await self._workers.close()

    def _body(self, key: Key) -> Object | None:
        return self._caches.backends_of(key).get(key)

    def _update(self, key: Key, _: Object) -> None:
        """Start, replace or retire the worker of a backend that has changed."""
        running, resource, pool = self._running.pop(key, None), self._parse(key), self._pools.pop(key, None)
        before = running.resource if running else pool or self._with_accounts(key)
        same = before is not None and resource is not None and _same_spec(before, resource)
        if not key[0]:
            self.accounts.update(key[1], resource if resource and resource.spec.has_accounts else None)
        if running and resource and same:
            running.resource, self._running[key] = resource, running
        elif resource and not (resource.spec.pool or resource.spec.has_accounts):
            self._running[key] = self._start(type(resource).__name__, resource, running)
        elif running:
            self._workers.retire(running)
        if resource is None:
            self._states.pop(key, None)
            self._status.forget(key)
        elif resource.spec.pool:
            self._pools[key] = resource
        self.queue.add(key)
        if not (before and resource and same and _for_choice(before) == _for_choice(resource)):
            self._changed()

    def _with_accounts(self, key: Key) -> BatchBackend | None:
        return None if key[0] else self.accounts.resources().get(key[1])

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

    def _start(self, kind: str, resource: BatchBackend, replaces: RunningBackend | None) -> RunningBackend:
        key = _key(resource)

        def on_health() -> None:
            self.queue.add(key)
            self._changed()

        return self._workers.start(
            kind,
            resource,
            on_health=on_health,
            on_capacity=lambda: self.queue.add(key),
            replaces=replaces,
            needs_person=bool(resource.status.interactive_login and not replaces),
        )

    async def _reconcile(self, key: Key) -> None:
        """Write a backend's status, and keep its finalizer until it is deleted and no job needs it."""
        running, body, cache = self._running.get(key), self._body(key), self._caches.backends_of(key)
        resource = running.resource if running else self._pools.get(key) or self._with_accounts(key)
        if resource is None or body is None:
            return None
        metadata, state = resource.metadata, self._states.setdefault(key, _BackendState())
        has_finalizer = names.FINALIZER in metadata.finalizers
        # No job is pinned to a pool, so a pool needs no finalizer.
        if not (resource.spec.pool or metadata.deletion_timestamp or has_finalizer):
            return await self._writer.finalizer(cache, body, present=True)
        if metadata.deletion_timestamp and has_finalizer:
            if (clock.now() - metadata.deletion_timestamp).total_seconds() >= _DELETION_GRACE:
                state.user = await find_user(self._caches.jobs, key, state.user)
                if state.user is None and await self._has_removed_secrets(key, state):
                    return await self._writer.finalizer(cache, body, present=False)
            self.queue.add_later(key, _DELETION_GRACE)
        if resource.spec.has_accounts:
            status = self.accounts.status(resource)
        else:
            failure = running.worker.not_ready if running else self._pool(resource, key[0]).not_ready
            status = status_of(resource.status, metadata.generation, failure, running).but(accounts=None)
        return await self._status.write(type(resource).__name__, cache, body, resource.status, status)

    async def _has_removed_secrets(self, key: Key, state: _BackendState) -> bool:
        """True once a deleted backend has removed the Secrets that it can. An Event names any that stay."""
        accounts = [] if key[0] else self.accounts.of_backend(key[1])
        state.leaving = {
            one: state.leaving.get(one) or Leaving(one, self._caches.jobs, self.readers)
            for one in filter(None, [self._running.get(key), *(account.running for account in accounts)])
        }
        if not all([await leaving.is_done() for leaving in state.leaving.values()]):
            return False
        for one, leaving in state.leaving.items():
            if warning := leaving.warning():
                self._writer.event(one.kind, one.resource.metadata, "SecretsLeft", warning, warning=True)
        return True


def _key(resource: BatchBackend) -> Key:
    return resource.metadata.namespace, resource.metadata.name


def _same_spec(old: BatchBackend, new: BatchBackend) -> bool:
    return old.metadata.uid == new.metadata.uid and old.spec == new.spec


def _for_choice(resource: BatchBackend) -> object:
    """Return what, besides its spec, decides whether jobs choose a backend."""
    return resource.metadata.annotations.get(names.DEFAULT_ANNOTATION), resource.metadata.deletion_timestamp
