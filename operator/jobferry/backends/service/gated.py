"""A service over HTTP whose jobs are submitted so that they cannot start.

The status records one of them, and only that one is let through. So a repeated submission is harmless.
"""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping

from jobferry.api.backend import BatchBackend
from jobferry.backends.contract import BackendContext, Handle
from jobferry.backends.service.backend import Service
from jobferry.lifecycle.evidence import Claim, Observation, Stage
from jobferry.transport.base import MAX_REPLY
from jobferry.transport.http import Endpoint, Response


def instance_of(native_id: str) -> str:
    """Return the digest by which status records an id. It is as short as what an array keeps of a task."""
    return hashlib.sha256(native_id.encode()).hexdigest()[:8]


def is_recorded(handle: Handle, native_id: str) -> bool:
    """True if this id is the one job of the attempt that may start."""
    return handle.instance == instance_of(native_id)


def absent(handle: Handle) -> Observation:
    """Describe an attempt that the service does not list. If a job was recorded, it may have run."""
    return Observation(stage=Stage.ABSENT, claim=Claim.HELD if handle.instance else Claim.FREE)


class Gated(Service):
    """The base of the HTTP backends whose jobs wait until `admit` lets the recorded one start."""

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        assert self.spec.http
        self._url = self.spec.http.url.rstrip("/")
        allowed = context.allowed_hosts if resource.metadata.namespace else None
        self._endpoint = Endpoint(self.spec.http, context.read_secret, allowed, self._token_headers)

    @abstractmethod
    def _token_headers(self, token: str) -> Mapping[str, str]:
        """Build the headers that carry the Secret's access token."""

    async def credentials_changed(self) -> bool:
        return await self._endpoint.changed()

    async def _ask(
        self,
        call: str,
        method: str,
        path: str,
        body: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        limit: int = MAX_REPLY,
    ) -> Response:
        """Send one request. `call` names it in the metrics, and a body that is not bytes goes as JSON."""
        if not isinstance(body, bytes | None):
            body, headers = (
                json.dumps(body, ensure_ascii=False).encode(),
                {"Content-Type": "application/json"},
            )
        with self._meter.timing(call):
            response = await self._endpoint.request(method, path, body, headers=headers, limit=limit)
        self._meter.called(call)
        return response
