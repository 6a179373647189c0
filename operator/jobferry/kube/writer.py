"""The one place that writes status and Events."""

import logging

from jobferry import clock, logs
from jobferry.api.meta import Metadata
from jobferry.kube.cache import Cache
from jobferry.kube.client import Api, Object
from jobferry.kube.events import Event, Events
from jobferry.lifecycle.conditions import one_line
from jobferry.metrics import API_WRITES

log = logging.getLogger(__name__)


class Writer:
    """Writes to the API server, counts each write, and keeps the cache in step with the answers."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.events = Events(api)

    async def status(self, cache: Cache, body: Object, status: Object) -> Object | None:
        """Replace the status, unless the object has changed since `body`.

        It returns the object as stored, or None if the object is gone.
        """
        API_WRITES.labels("status").inc()
        self.events.yield_to_a_write()
        stored = await self._api.replace_status(cache.resource, body, status)
        cache.refresh(body, stored)
        return stored

    async def finalizer(self, cache: Cache, body: Object, *, present: bool) -> None:
        """Add jobferry's finalizer to an object, or remove it."""
        API_WRITES.labels("finalizer").inc()
        cache.refresh(body, await self._api.set_finalizer(cache.resource, body, present=present))

    def event(self, kind: str, about: Metadata, reason: str, message: str, *, warning: bool = False) -> None:
        """Log a message about an object, and queue it to be posted as an Event."""
        message = one_line(message)
        start, fields = logs.about(kind, about.namespace, about.name)
        log.info("%s: %s: %s", start, reason, message, extra={**fields, "reason": reason})
        self.events.add(
            Event(kind, about.namespace, about.name, about.uid, reason, message, warning, clock.timestamp())
        )
