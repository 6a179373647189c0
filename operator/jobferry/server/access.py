"""Answers JobAccess objects, checks their tickets, and deletes them when their time is up."""

import hmac

from jobferry import clock
from jobferry.api.access import LIFETIME, TICKET_HEADER, AccessStatus, JobAccess, ticket_hash
from jobferry.controller.writer import Writer
from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import ACCESSES, Api
from jobferry.kube.work_queue import WorkQueue
from jobferry.server.http import HttpError, Request

_NOT_LISTENING = "The operator runs without --listen, so it serves no logs or files"


class JobAccessReconciler:
    """Gives each JobAccess the operator's address, and admits the requests that carry its ticket."""

    def __init__(self, api: Api, cache: Cache, writer: Writer, address: str | None) -> None:
        self._api, self._cache, self._writer = api, cache, writer
        self._address = address
        self.queue = WorkQueue("JobAccess", self._reconcile)
        cache.listeners.append(lambda key, _: self.queue.add(key))

    def admitted(self, request: Request) -> JobAccess:
        body = self._cache.get((request.path["namespace"], request.path["name"]))
        access = JobAccess.model_validate(body) if body else None
        shown = ticket_hash(request.headers.get(TICKET_HEADER, ""))
        if not (access and hmac.compare_digest(shown, access.spec.ticket_hash) and _time_left(access) > 0):
            raise HttpError(403, "The ticket is wrong, or its JobAccess has ended")
        return access

    async def _reconcile(self, key: Key) -> None:
        """Answer a JobAccess, or delete it if its time is up."""
        if not (body := self._cache.get(key)):
            return
        access = JobAccess.model_validate(body)
        if (left := _time_left(access)) <= 0:
            await self._api.delete(ACCESSES.path(*key), {"uid": access.metadata.uid})
            return
        self.queue.add_later(key, left)
        # The first answer stands, or two operators would overwrite each other without end.
        if access.status.observed_generation != access.metadata.generation:
            status = AccessStatus(
                observed_generation=access.metadata.generation,
                address=self._address,
                message=None if self._address else _NOT_LISTENING,
            )
            await self._writer.status(self._cache, body, status.to_json())


def _time_left(access: JobAccess) -> float:
    assert access.metadata.creation_timestamp
    return LIFETIME - (clock.now() - access.metadata.creation_timestamp).total_seconds()
