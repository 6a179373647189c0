"""Builds and writes the status of backends and of accounts."""

from dataclasses import dataclass
from typing import TypeVar

from jobferry import clock
from jobferry.api.backend import SiteStatus
from jobferry.api.meta import Metadata
from jobferry.controller.backend.running import RunningBackend
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Cache, Key, key_of
from jobferry.kube.client import Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.lifecycle.conditions import condition

Status = TypeVar("Status", bound=SiteStatus)

READY = "Ready"
_REWRITE_PAUSE = 60


def status_of(
    before: Status,
    generation: int,
    failure: BackendError | None,
    running: RunningBackend | None,
    ready_message: str = "It takes jobs",
) -> Status:
    """Bring a status up to date with a failure, if any, and with what a worker has learned."""
    # A restart of the operator is no news about the backend.
    if failure and failure.reason is NotReadyReason.CONNECTING and before.observed_generation == generation:
        return before
    reason, message = (failure.reason.value, str(failure)) if failure else (READY, ready_message)
    ready = condition(
        READY, not failure, reason, message, earlier=before.conditions, generation=generation, now=clock.now()
    )
    worker = running and running.worker
    return before.but(
        observed_generation=generation,
        conditions=[ready],
        version=(worker.version or before.version) if worker else None,
        capacity=(worker.capacity or before.capacity) if worker else None,
        queues=([*worker.queues] or (before.queues if failure else None)) if worker else None,
        interactive_login=(running and running.needs_person) or None,
    )


@dataclass
class _Written:
    status: SiteStatus
    """What this operator last wrote, without the conditions' times."""
    next_rewrite: float


class StatusWriter:
    """Writes a status if it has changed, and posts an Event if its reason has."""

    def __init__(self, writer: Writer, queue: WorkQueue) -> None:
        self._writer, self._queue = writer, queue
        self._written: dict[Key, _Written] = {}

    def forget(self, key: Key) -> None:
        self._written.pop(key, None)

    async def write(self, kind: str, cache: Cache, body: Object, before: Status, status: Status) -> None:
        if status == before:
            return
        key, last = key_of(body), self._written.get(key_of(body))
        timeless = status.but(conditions=[one.but(last_transition_time=None) for one in status.conditions])
        # Two operators may see a backend differently, and must not overwrite each other in a tight loop.
        if last and last.status == timeless and (pause := last.next_rewrite - clock.monotonic()) > 0:
            self._queue.add_later(key, pause)
        elif await self._writer.status(cache, body, status.to_json()):
            self._written[key] = _Written(timeless, clock.monotonic() + _REWRITE_PAUSE)
            ready, about = status.conditions[0], Metadata.model_validate(body["metadata"])
            if [old.reason for old in before.conditions] != [ready.reason]:
                warning = ready.reason not in (READY, NotReadyReason.CONNECTING)
                self._writer.event(kind, about, ready.reason, ready.message, warning=warning)
