"""What `--listen` serves, on a leader and on a standby."""

from collections.abc import Callable
from functools import partial

import prometheus_client

from jobferry.api.access import TICKET_HEADER
from jobferry.kube.client import ApiError, Object, ask_operator
from jobferry.kube.health import Health
from jobferry.kube.leader_election import Lease
from jobferry.server.http import Handler, HttpError, Request, Route

_PASSED_ON = "Jobferry-Passed-On"


class Routes:
    """The handlers of the operator's HTTP server."""

    def __init__(self, health: Health, lease: Lease | None) -> None:
        self.health, self._lease = health, lease
        self.of_leader: dict[str, Handler] = {}
        """By the first part of the path. They are set once this replica leads."""

    def all(self) -> list[Route]:
        return [
            ("/healthz", partial(self._probe, self.health.dead)),
            ("/readyz", partial(self._probe, self.health.down)),
            ("/metrics", self._metrics),
            ("/{door:access|login}/{namespace}/{name}/{verb}", self._with_ticket),
        ]

    async def _probe(self, broken: Callable[[], list[str]], _: Request) -> str:
        if links := broken():
            raise HttpError(503, f"The API server does not answer for: {', '.join(links)}")
        return "ok\n"

    async def _metrics(self, request: Request) -> str:
        """Serve the metrics, which name every team's backends, to all but those who come through a proxy."""
        if "X-Forwarded-For" in request.headers or "X-Forwarded-Uri" in request.headers:
            raise HttpError(403, "/metrics is not served through a proxy. Use the pod's address")
        return prometheus_client.generate_latest().decode()

    async def _with_ticket(self, request: Request) -> Object | str | bytes:
        """Answer a user's request. A Service leads to any replica, so a standby asks the leader."""
        if handler := self.of_leader.get(request.path["door"]):
            return await handler(request)
        leader = self._lease and self._lease.leaders_address
        if not leader or _PASSED_ON in request.headers:
            raise HttpError(503, "No replica of the operator leads at the moment")
        headers = {TICKET_HEADER: request.headers.get(TICKET_HEADER, ""), _PASSED_ON: "true"}
        try:
            return await ask_operator(f"{leader}{request.raw_path}", request.query, headers, request.body)
        except ApiError as error:
            raise HttpError(error.status or 503, str(error)) from error
