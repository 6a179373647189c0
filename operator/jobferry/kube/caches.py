"""The resources that the operator watches."""

from collections.abc import Iterator, Sequence

from jobferry.api.kinds import (
    ACCESSES,
    ACCOUNTS,
    BACKENDS,
    CLUSTER_BACKENDS,
    JOBS,
    KINDS,
    LOGINS,
    NAMESPACES,
    PODS,
    SCHEDULES,
)
from jobferry.kube.cache import Cache, Key, Packed
from jobferry.kube.client import Api
from jobferry.kube.listing import list_each


class Caches:
    """Holds a cache for each watched kind in the table of kinds.

    Without `whole_cluster`, those of the kinds that have no namespace stay empty.
    """

    def __init__(self, only: Sequence[str] = (), *, whole_cluster: bool = True) -> None:
        self.only = only
        """The namespaces, or none for all."""
        watched = [kind for kind in KINDS if kind.is_watched]
        # The lists come one after another, so a job is never older in the cache than its pod or backend.
        watched.sort(key=lambda kind: kind.resource in (JOBS, ACCESSES, LOGINS))
        self.of = {kind.resource: Cache(kind.resource, selector=kind.selector) for kind in watched}
        """Every cache, by its resource."""
        self._namespaced = [self.of[kind.resource] for kind in watched if kind.namespaced]
        self._of_cluster = [
            self.of[kind.resource] for kind in watched if whole_cluster and not kind.namespaced
        ]
        self.namespaces = self.of[NAMESPACES]
        self.backends = self.of[BACKENDS]
        self.cluster_backends = self.of[CLUSTER_BACKENDS]
        self.pods = self.of[PODS]
        self.jobs = self.of[JOBS]
        self.accesses = self.of[ACCESSES]
        self.accounts = self.of[ACCOUNTS]
        self.logins = self.of[LOGINS]
        self.schedules = self.of[SCHEDULES]

    def __iter__(self) -> Iterator[Cache]:
        """Yield the caches that are to be filled."""
        return iter((*self._of_cluster, *self._namespaced))

    def scopes(self, cache: Cache) -> Sequence[str]:
        """The namespace of each list and watch that feeds a cache. An empty one stands for all."""
        return self.only if self.only and cache not in self._of_cluster else [""]

    def absent_namespaces(self) -> list[str]:
        """The named namespaces that do not exist, as far as the operator may know."""
        return [name for name in self.only if self._of_cluster and not self.namespaces.get(("", name))]

    def backends_of(self, key: Key) -> Cache:
        return self.backends if key[0] else self.cluster_backends


async def relist(api: Api, cache: Cache, namespace: str, fields: str = "") -> int:
    """Bring a cache in line with the API server, and return the version that it then stands at."""
    items: list[Packed] = []
    version = await list_each(
        api,
        cache.resource,
        lambda body: items.append(Packed.of(body)),
        selector=cache.selector,
        fields=fields,
        namespace=namespace,
    )
    cache.reset(items, version, namespace)
    return version
