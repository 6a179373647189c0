"""Posts Kubernetes Events in the background. Status writes go first, and a long backlog is dropped."""

import asyncio
import logging
import secrets
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from jobferry import clock
from jobferry.api import names
from jobferry.kube.client import EVENTS, Api, ApiError, Object
from jobferry.kube.fair_queue import FairQueue
from jobferry.metrics import API_WRITES

_BACKLOG = 10_000
_WORKERS = 2
# _BURST status writes within _LULL seconds are a burst.
_BURST, _LULL = 40, 2
# In a burst, a namespace with more than a few Events waits for its end, but not for ever.
_FEW, _LONGEST_WAIT = 8, 300

log = logging.getLogger(__name__)


class Event(NamedTuple):
    """One Kubernetes Event that waits to be posted, with the object that it is about."""

    kind: str
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    warning: bool
    time: float

    def about_namespace(self) -> "Event":
        """Return the same as an Event of the object's namespace, which is itself stored in `default`."""
        message = f"{self.kind} {self.name}: {self.message}"
        return self._replace(kind="Namespace", namespace="", name=self.namespace, uid="", message=message)

    def body(self) -> Object:
        moment = datetime.fromtimestamp(int(self.time), UTC).isoformat()
        subject = {"kind": self.kind, "namespace": self.namespace, "name": self.name, "uid": self.uid}
        return {
            "metadata": {"name": f"{self.name[:200].rstrip('.-')}.{secrets.token_hex(8)}"},
            "involvedObject": {
                "apiVersion": "v1" if self.kind in ("Namespace", "Pod") else names.API_VERSION,
                **subject,
            },
            "type": "Warning" if self.warning else "Normal",
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "jobferry"},
            "firstTimestamp": moment,
            "lastTimestamp": moment,
            "count": 1,
        }


class Events:
    """Queues Events and posts them, with namespaces taking turns. An Event that fails is not retried."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._queue: FairQueue[Event] = FairQueue()
        self._writes: deque[float] = deque(maxlen=_BURST)
        self._lull = 0.0

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, event: Event) -> None:
        """Queue an Event, or drop it if its namespace's backlog is full."""
        if self._queue.waiting(event.namespace) < _BACKLOG:
            self._queue.put(event.namespace, event)

    def yield_to_a_write(self) -> None:
        """Note a status write. During a burst of writes, Events are slowed down."""
        self._writes.append(now := clock.monotonic())
        if len(self._writes) == _BURST and now - self._writes[0] < _LULL:
            self._lull = now + _LULL

    async def run(self) -> None:
        """Post the queued Events until cancelled."""
        await asyncio.gather(*(self._post() for _ in range(_WORKERS)))

    async def _post(self) -> None:
        while True:
            event = await self._queue.get()
            recent = clock.timestamp() - event.time < _LONGEST_WAIT
            # One in each pause goes all the same, so that another namespace's turn comes.
            if recent and self._queue.waiting(event.namespace) > _FEW:
                await asyncio.sleep(self._lull - clock.monotonic())
            API_WRITES.labels("event").inc()
            try:
                await self._api.create(EVENTS.path(event.namespace or "default"), event.body())
            except ApiError as error:
                log.debug("An Event was not stored: %s", error)
                # A namespace that is being deleted takes no Event, and a warning may say why it stays.
                if event.warning and event.namespace and "being terminated" in str(error):
                    self.add(event.about_namespace())
