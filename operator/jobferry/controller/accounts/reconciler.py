"""Keeps the accounts of each shared site, and a BackendAccount that shows each to its namespace."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from jobferry.api import names
from jobferry.api.account import AccountStatus, BackendAccount
from jobferry.api.backend import AccountCounts, BackendStatus, BatchBackend
from jobferry.controller.accounts.account import Account
from jobferry.controller.backend.status import READY, StatusWriter, status_of
from jobferry.controller.backend.workers import Workers
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Key
from jobferry.kube.caches import Caches
from jobferry.kube.client import ACCOUNTS, Api, ApiError, Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.transport.restraint import LoginPacer, Restraint

# Steps of the golden ratio spread any number of accounts evenly over an interval.
_PHASE_STEP = (math.sqrt(5) - 1) / 2
_OF_THE_SITE = {
    NotReadyReason.INVALID,
    NotReadyReason.UNREACHABLE,
    NotReadyReason.HOST_KEY_MISMATCH,
    NotReadyReason.SCHEDULER_NOT_FOUND,
    NotReadyReason.SCHEDULER_DOWN,
}


@dataclass
class _Site:
    resource: BatchBackend
    accounts: dict[str, Account] = field(default_factory=dict)
    """By namespace."""
    pacer: LoginPacer = field(default_factory=LoginPacer)


class AccountReconciler:
    """Makes an account when a namespace first needs it, and writes the status of BackendAccounts.

    An account's key is its namespace and the name of its backend.
    """

    def __init__(
        self,
        api: Api,
        caches: Caches,
        writer: Writer,
        workers: Workers,
        *,
        serves: Callable[[BatchBackend, str], bool],
        on_change: Callable[[str], None],
        on_counts: Callable[[Key], None],
    ) -> None:
        """`on_change` gets a namespace whose jobs may fare differently, and `on_counts` a backend's key."""
        self._api, self._caches, self._workers = api, caches, workers
        self._serves, self._on_change, self._on_counts = serves, on_change, on_counts
        self._sites: dict[str, _Site] = {}
        self.queue = WorkQueue(names.ACCOUNT, self._reconcile)
        self._status = StatusWriter(writer, self.queue)
        caches.accounts.listeners.append(self._object_changed)
        caches.jobs.listeners.append(self._job_changed)

    def __iter__(self) -> Iterator[Account]:
        return iter([account for site in self._sites.values() for account in site.accounts.values()])

    def resources(self) -> dict[str, BatchBackend]:
        """Return, by name, the backends that have accounts."""
        return {name: site.resource for name, site in self._sites.items()}

    def of_backend(self, name: str) -> list[Account]:
        return [*self._sites[name].accounts.values()] if name in self._sites else []

    def in_namespace(self, namespace: str) -> list[Account]:
        return [site.accounts[namespace] for site in self._sites.values() if namespace in site.accounts]

    def get(self, name: str, namespace: str) -> Account | None:
        """Return a namespace's account, which connects only once it is wanted. None for any other backend."""
        if not (site := self._sites.get(name)):
            return None
        if namespace not in site.accounts:
            key, stored = (namespace, name), self._stored((namespace, name))
            site.accounts[namespace] = Account(
                namespace,
                site.resource,
                stored.status if stored else AccountStatus(),
                workers=self._workers,
                restraint=Restraint(site.pacer),
                phase=len(site.accounts) * _PHASE_STEP % 1,
                on_status=lambda: self.queue.add(key),
                on_change=lambda: self._on_change(namespace),
            )
        return site.accounts[namespace]

    def update(self, name: str, resource: BatchBackend | None) -> None:
        """Follow a change of a ClusterBatchBackend. None says that it is gone, or has no accounts."""
        site = self._sites.get(name)
        same = site and resource and site.resource.metadata.uid == resource.metadata.uid
        changed = not (same and site and resource and site.resource.spec == resource.spec)
        for account in self.of_backend(name):
            if same and resource:
                account.follow(resource)
            else:
                account.close()
        if site and resource and same:
            site.resource = resource
        elif resource:
            self._sites[name] = _Site(resource)
        else:
            self._sites.pop(name, None)
        for key in self._caches.accounts if changed else ():
            if key[1] == name:
                self.queue.add(key)

    def namespace_changed(self, namespace: str, *, is_gone: bool) -> None:
        """A later namespace of the same name must not get the key that an account still holds."""
        for name, site in self._sites.items():
            if is_gone and namespace in site.accounts:
                site.accounts.pop(namespace).close()
            self.queue.add((namespace, name))

    def status(self, resource: BatchBackend) -> BackendStatus:
        """Return the status of a backend with accounts. It names no namespace and no user."""
        name, ssh = resource.metadata.name, resource.spec.ssh
        assert ssh
        stored = filter(None, (self._stored(key) for key in self._caches.accounts if key[1] == name))
        statuses = [one.status for one in stored]
        reasons = Counter(one.conditions[0].reason if one.conditions else "Connecting" for one in statuses)
        ready, failure = reasons.pop(READY, 0), None
        if reasons and not ready and reasons.keys() <= _OF_THE_SITE:
            reason = NotReadyReason(min(reasons))
            failure = BackendError(reason, "No namespace's login works. Each BackendAccount says more")
        message = f"It takes the jobs of each namespace that has a Secret {ssh.secret_name} of its own"
        return status_of(resource.status, resource.metadata.generation, failure, None, message).but(
            version=max(filter(None, (one.version for one in statuses)), default=None),
            accounts=AccountCounts(total=len(statuses), ready=ready, not_ready=dict(reasons) or None),
        )

    def _stored(self, key: Key) -> BackendAccount | None:
        body = self._caches.accounts.get(key)
        return BackendAccount.model_validate(body) if body else None

    def _object_changed(self, key: Key, _: Object) -> None:
        self.queue.add(key)
        self._on_counts(("", key[1]))

    def _job_changed(self, key: Key, _: Object) -> None:
        if self._sites and not self._caches.jobs.version(key):
            for account in self.in_namespace(key[0]):
                account.release(key)

    async def _reconcile(self, key: Key) -> None:
        """Create, write or delete a BackendAccount."""
        (namespace, name), stored, site = key, self._stored(key), self._sites.get(key[1])
        if not (site and self._serves(site.resource, namespace)):
            self._status.forget(key)
            if stored:
                await self._api.delete(ACCOUNTS.path(*key), {"uid": stored.metadata.uid})
            return
        if not stored:
            self._status.forget(key)
            if namespace in site.accounts and site.accounts[namespace].is_in_use:
                await self._create(namespace, site.resource)
            return
        account, body = self.get(name, namespace), self._caches.accounts.get(key)
        assert account
        assert body
        running, ssh = account.running, account.running.resource.spec.ssh
        status = status_of(stored.status, stored.metadata.generation, running.worker.not_ready, running)
        if status is not stored.status:
            status = status.but(user=ssh and ssh.user)
        status = status.but(orphans=account.has_orphans or None)
        await self._status.write(names.ACCOUNT, self._caches.accounts, body, stored.status, status)

    async def _create(self, namespace: str, resource: BatchBackend) -> None:
        name = resource.metadata.name
        owner = {"apiVersion": names.API_VERSION, "kind": names.CLUSTER_BACKEND, "name": name}
        body = {
            "apiVersion": names.API_VERSION,
            "kind": names.ACCOUNT,
            "metadata": {"name": name, "ownerReferences": [owner | {"uid": resource.metadata.uid}]},
            "spec": {"backend": name},
        }
        try:
            self._caches.accounts.put(await self._api.create(ACCOUNTS.path(namespace), body))
        except ApiError as error:
            # A namespace that is being deleted takes no new object.
            if error.status not in (403, 404, 409):
                raise
