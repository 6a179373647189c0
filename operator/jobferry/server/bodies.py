"""Reads the bodies of requests, a few at a time, so that uploads take a bounded amount of memory."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator

from jobferry.server.http import HttpError, Request
from jobferry.uploads.manifest import MAX_BODY

_AT_ONCE, _FOR_A_NAMESPACE = 6, 2
_SECONDS = 100


class Bodies:
    """Hands out turns in which a request's body may be held. No namespace can take them all."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._shares: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_FOR_A_NAMESPACE))

    @contextlib.asynccontextmanager
    async def of(self, request: Request, namespace: str) -> AsyncIterator[bytes]:
        """Give the body of a request that has been admitted. That of a GET is empty. Raises `HttpError`."""
        if request.body is None:
            yield b""
            return
        async with self._shares[namespace], self._turns:
            body = bytearray()
            try:
                async with asyncio.timeout(_SECONDS):
                    async for chunk in request.body:
                        body += chunk
                        if len(body) > MAX_BODY:
                            raise HttpError(413, f"A request may have at most {MAX_BODY >> 20} MiB")
            except TimeoutError:
                raise HttpError(408, f"The request did not arrive within {_SECONDS} s") from None
            whole = bytes(body)
            del body
            yield whole
