"""Keeps the operator's caches current. kopf runs the watches, and hands each event to a cache."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import kopf

from jobferry.kube.cache import Cache, key_of, version_of
from jobferry.kube.caches import Caches, relist
from jobferry.kube.client import Api, ApiError
from jobferry.kube.health import Health
from jobferry.kube.kopf_session import KopfSession, watch_name

_RESYNC_INTERVAL = 900

log = logging.getLogger(__name__)


class Informer:
    """Lists each resource into its cache, watches from that list on, and lists again if the watch expires."""

    def __init__(self, api: Api, caches: Caches, health: Health) -> None:
        self._api, self._caches = api, caches
        self._session = KopfSession(api, health, self._list_for_watch)
        self._watches = {
            watch_name(cache.resource.path(namespace)): (cache, namespace)
            for cache in caches
            for namespace in caches.scopes(cache)
        }
        self._listings: dict[str, asyncio.Task[int]] = {}
        """By the name of a watch, the list at whose version it is to begin."""
        for name in self._watches:
            health.expect(name)

    async def list_all(self) -> None:
        """Fill every cache. The watches of `run` begin where these lists end."""
        for name in self._watches:
            await self._listing(name)

    async def run(self, started: Callable[[], None]) -> None:
        """Watch until cancelled. `started` is called once kopf has taken SIGINT and SIGTERM for itself."""
        registry = kopf.OperatorRegistry()
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoDiffs()
        # kopf keeps a task for each object until it has been idle for this long.
        settings.queueing.idle_timeout = 0.05
        self._session.configure(settings)

        async def log_in(**_: Any) -> kopf.AiohttpSession:
            started()
            return self._session.open()

        kopf.on.login(registry=registry)(log_in)
        for cache in self._caches:
            _register(cache, registry, settings)
        only = self._caches.only
        try:
            await kopf.operator(
                registry=registry, settings=settings, standalone=True, clusterwide=not only, namespaces=only
            )
        except Exception as error:
            raise ApiError(0, f"A watch failed for good: {type(error).__name__}: {error}") from error

    async def keep_in_sync(self) -> None:
        """List everything again each quarter of an hour, in case a cache has missed a change."""
        while True:
            await asyncio.sleep(_RESYNC_INTERVAL)
            try:
                for cache, namespace in self._watches.values():
                    await relist(self._api, cache, namespace)
            except ApiError as error:
                log.warning("Could not list everything again: %s", error)

    async def _list_for_watch(self, name: str) -> int:
        """Return the version of a list that no watch has used yet, and make one if there is none."""
        if name not in self._listings:
            log.info("The watch of %s has expired, so it is listed again", name)
        listing = self._listing(name)
        # If kopf's request times out meanwhile, the list goes on, and serves the next request.
        await asyncio.wait([listing])
        del self._listings[name]
        return listing.result()

    def _listing(self, name: str) -> asyncio.Task[int]:
        if name not in self._listings:
            self._listings[name] = asyncio.create_task(relist(self._api, *self._watches[name]))
        return self._listings[name]


class _NoDiffs(kopf.DiffBaseStorage):
    """Keeps kopf from copying each event's object for a comparison that no handler of ours needs."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _register(cache: Cache, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
    """Register the kopf handler that applies a resource's events to its cache."""

    async def store(event: Any, **_: Any) -> None:
        if event["type"] == "DELETED":
            cache.remove(event["object"])
        else:
            cache.put(event["object"])

    def is_news(event: Any, **_: Any) -> bool:
        """False for an event that echoes a write whose answer is in the cache already, as most do."""
        body = event["object"]
        return event["type"] == "DELETED" or version_of(body) > cache.version(key_of(body))

    resource = cache.resource
    if cache.selector:
        settings.watching.label_selectors[resource.group, resource.version, resource.plural] = cache.selector
    kopf.on.event(
        resource.group, resource.version, resource.plural, id=resource.plural, when=is_news, registry=registry
    )(store)
