"""Answers the objects that carry a ticket, checks those tickets, and deletes them when their time is up."""

import hmac
from typing import Generic, TypeVar

from jobferry import clock
from jobferry.api.access import LIFETIME, TICKET_HEADER, AccessStatus, BackendLogin, JobAccess, ticket_hash
from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import Api
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.server.http import HttpError, Request

Ticket = TypeVar("Ticket", JobAccess, BackendLogin)

_NOT_LISTENING = "The operator runs without --listen, so it serves no logs, files or logins"


class TicketReconciler(Generic[Ticket]):
    """Gives each object of one kind the operator's address, and admits the requests that carry its ticket."""

    def __init__(
        self, model: type[Ticket], api: Api, cache: Cache, writer: Writer, answer: AccessStatus
    ) -> None:
        self._model: type[Ticket] = model
        self._api, self._cache, self._writer = api, cache, writer
        self._answer = answer.but(message=None if answer.address else _NOT_LISTENING)
        self.queue = WorkQueue(model.__name__, self._reconcile)
        cache.listeners.append(lambda key, _: self.queue.add(key))

    def admitted(self, request: Request) -> Ticket:
        body = self._cache.get((request.path["namespace"], request.path["name"]))
        ticket = self._model.model_validate(body) if body else None
        shown = ticket_hash(request.headers.get(TICKET_HEADER, ""))
        if not (ticket and hmac.compare_digest(shown, ticket.spec.ticket_hash) and _time_left(ticket) > 0):
            raise HttpError(403, f"The ticket is wrong, or its {self._model.__name__} has ended")
        return ticket

    async def _reconcile(self, key: Key) -> None:
        """Answer an object, or delete it if its time is up."""
        if not (body := self._cache.get(key)):
            return
        ticket = self._model.model_validate(body)
        if (left := _time_left(ticket)) <= 0:
            await self._api.delete(self._cache.resource.path(*key), {"uid": ticket.metadata.uid})
            return
        self.queue.add_later(key, left)
        # The first answer stands, or two operators would overwrite each other without end.
        if ticket.status.observed_generation != ticket.metadata.generation:
            status = self._answer.but(observed_generation=ticket.metadata.generation)
            await self._writer.status(self._cache, body, status.to_json())


def _time_left(ticket: JobAccess | BackendLogin) -> float:
    assert ticket.metadata.creation_timestamp
    return LIFETIME - (clock.now() - ticket.metadata.creation_timestamp).total_seconds()
