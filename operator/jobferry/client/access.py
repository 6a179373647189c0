"""Asks the operator about a job, with the ticket of a JobAccess."""

import asyncio
import contextlib
import json
import re
import secrets
import shlex
import time
from typing import Self

from jobferry.api import names
from jobferry.api.access import LIFETIME, TICKET_HEADER, LoginStatus, ticket_hash
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session
from jobferry.kube.client import ACCESSES, ApiError, Object, ask_operator

_ANSWER_TIMEOUT = 20
# Where a firewall drops its packets, the API server tries for 30 s or more.
_PROBE_TIMEOUT = 15
# The operator may have to wait for a site before it answers.
_READ_TIMEOUT = 120
_DELETED_ON_EXIT = 3
_FORBIDDEN = re.compile(
    r'services "(?P<service>[^":]+):http" is forbidden: User "(?P<user>.+)" cannot \w+'
    r' resource "services/proxy" .* in the namespace "(?P<namespace>[^"]+)"'
)


class NoOperator(ApiError):
    """No operator answered a JobAccess in time."""

    def __init__(self) -> None:
        super().__init__(
            0, f"No operator answered within {_ANSWER_TIMEOUT} s. Is `jobferry operator` running?"
        )


class NoRoute(ApiError):
    """The API server cannot connect to the operator's port."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            503,
            f"The API server cannot reach the operator's port: {cause}. A firewall, as in a private cluster,"
            " or a NetworkPolicy is the usual cause. Ask an administrator to let the control plane reach the"
            " operator's pods on their port, by default 8080, or to set the chart's `port` to an open one",
        )


class NoProxyRight(ApiError):
    """The user may not reach the operator's Service. It says what an administrator has to run."""

    def __init__(self, user: str, namespace: str, service: str) -> None:
        binding = f"{service}-proxy-{re.sub('[^a-z0-9]+', '-', user.lower()).strip('-')}"
        command = ["kubectl", "create", "rolebinding", binding, "-n", namespace]
        remedy = shlex.join([*command, f"--role={service}-proxy", f"--user={user}"])
        super().__init__(403, f"You may not reach the operator. Ask an administrator to run: {remedy}")


class Access:
    """Makes requests to the operator about the `job`, `manifest` or `backend` that `spec` names.

    It creates a JobAccess at the first request, renews it as needed, and deletes it on exit.
    """

    kind, resource, door = "JobAccess", ACCESSES, "access"
    renews_after: float = LIFETIME / 2

    def __init__(self, session: Session, **spec: str) -> None:
        self._session, self._spec = session, spec
        self._name = self._ticket = ""
        self.status = LoginStatus()
        self._renewal = 0.0
        self._reached = False
        self._created: list[str] = []
        """A renewal leaves the earlier ones, which other requests may be using."""
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Delete the latest objects that it has made. Failing that, the operator deletes them."""
        with contextlib.suppress(ApiError):
            for name in self._created[-_DELETED_ON_EXIT:]:
                await self._session.api.delete(self.resource.path(self._session.namespace, name), {})

    async def open(self) -> LoginStatus:
        """Create an object with a new ticket, and wait for the operator's answer."""
        self._reached = False
        self._ticket = secrets.token_urlsafe(32)
        body = {
            "apiVersion": names.API_VERSION,
            "kind": self.kind,
            "metadata": {"generateName": f"{self.door}-"},
            "spec": {**self._spec, "ticketHash": ticket_hash(self._ticket)},
        }
        self._name = (await self._session.create(self.resource, body))["metadata"]["name"]
        self._created.append(self._name)
        began = time.monotonic()
        while (waited := time.monotonic() - began) < _ANSWER_TIMEOUT:
            await asyncio.sleep(0.02 + waited / 4)
            stored = (
                await self._session.api.get(self.resource.path(self._session.namespace, self._name)) or {}
            )
            self.status = LoginStatus.model_validate(stored.get("status", {}))
            if self.status.observed_generation > 0:
                self._renewal = began + self.renews_after
                return self.status
        raise NoOperator

    async def get(self, verb: str, parameters: Object) -> Object:
        """Request `verb`, such as logs or render, from the operator, and return its JSON answer."""
        answer: Object = json.loads(await self.request(verb, parameters))
        return answer

    async def request(self, verb: str, parameters: Object, body: bytes | None = None) -> bytes:
        """Make a request, perhaps with a body, and return the answer as it is."""
        async with self._opening:
            if time.monotonic() >= self._renewal:
                await self.open()
        if not (address := self.status.address):
            raise JobferryError(self.status.message or "The operator gave no address")
        url = f"{address}/{self.door}/{self._session.namespace}/{self._name}/{verb}"
        query = {name: str(value) for name, value in parameters.items() if value is not None}
        headers = {TICKET_HEADER: self._ticket}
        try:
            if not address.startswith("/"):
                return await ask_operator(url, query, headers, body)
            if not self._reached:
                await self._probe(address)
            return await self._through_api_server(url, query, headers, _READ_TIMEOUT, body)
        except TimeoutError:
            self._renewal = 0
            raise ApiError(0, f"The operator sent nothing for {_READ_TIMEOUT} s") from None
        except ApiError as error:
            # An operator that has restarted may be elsewhere.
            if error.status not in (410, 422):
                self._renewal = 0
            if error.status == 404:
                raise ApiError(503, f"The operator is no longer at {address}") from error
            raise

    async def _probe(self, address: str) -> None:
        """Raise `NoRoute` unless /healthz answers. It answers at once, unlike a request to a slow site."""
        try:
            await self._through_api_server(f"{address}/healthz", {}, {}, _PROBE_TIMEOUT)
        except TimeoutError:
            raise NoRoute(f"no answer within {_PROBE_TIMEOUT} s") from None
        self._reached = True

    async def _through_api_server(
        self,
        path: str,
        query: dict[str, str],
        headers: dict[str, str],
        silence: float,
        body: bytes | None = None,
    ) -> bytes:
        """Ask through the API server's proxy. Raise TimeoutError after `silence` seconds without data."""
        chunks = []
        try:
            async with asyncio.timeout(silence) as deadline:
                async for chunk in self._session.api.stream(path, query, headers, body):
                    chunks.append(chunk)
                    deadline.reschedule(asyncio.get_running_loop().time() + silence)
        except ApiError as error:
            _, unreached, cause = str(error).partition("error trying to reach service: ")
            if unreached:
                raise NoRoute(cause) from error
            if forbidden := _FORBIDDEN.search(str(error)):
                raise NoProxyRight(**forbidden.groupdict()) from error
            if str(error).startswith("no endpoints available"):
                remedy = "Check the operator's pods, and that its Service selects them"
                raise ApiError(503, f"No pod of the operator is ready: {error}. {remedy}") from error
            raise
        return b"".join(chunks)
