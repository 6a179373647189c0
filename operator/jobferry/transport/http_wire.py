"""One HTTP request on a connection of its own, read only as far as its answer goes.

slurmrestd writes a stray line, or a second answer, after the first. aiohttp then refuses both.
"""

import asyncio
import contextlib
import ssl
from collections.abc import Mapping
from dataclasses import dataclass

import h11

_CONNECT_TIMEOUT, _READ_TIMEOUT, _TOTAL_TIMEOUT = 20, 60, 180


class NotSent(Exception):
    """No connection was made. The cause says why."""


class NoWholeAnswer(Exception):
    """The request may have arrived. The cause says what went wrong."""


class TooLong(Exception):
    """The answer's body passed the limit."""


@dataclass(frozen=True)
class Server:
    """Where to connect, and the name that the server's certificate must have."""

    address: str
    port: int
    tls: ssl.SSLContext | None
    name: str
    """The name that its certificate must have."""


@dataclass(frozen=True)
class Answer:
    """An HTTP response with its whole body."""

    status: int
    phrase: str
    headers: Mapping[str, str]
    """By their names in lower case."""
    body: bytes


async def exchange(
    server: Server, method: str, target: str, headers: Mapping[str, str], body: bytes | None, limit: int
) -> Answer:
    """Send the request once. A connection is never reused, since a stale one would leave its fate unclear."""
    http = h11.Connection(h11.CLIENT)
    length = {"Content-Length": str(len(body or b""))} if body or method in ("POST", "PUT") else {}
    try:
        head = h11.Request(method=method, target=target, headers=list({**headers, **length}.items()))
        request = http.send(head) + http.send(h11.Data(body or b"")) + http.send(h11.EndOfMessage())
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            # The reader must never pause: uvloop drops its TLS buffer if the server closes meanwhile.
            reader, writer = await asyncio.open_connection(
                server.address,
                server.port,
                ssl=server.tls,
                server_hostname=server.tls and server.name,
                limit=limit + 2**20,
            )
    except (OSError, ValueError, h11.LocalProtocolError) as error:
        raise NotSent from error
    try:
        writer.write(request)
        async with asyncio.timeout(_TOTAL_TIMEOUT):
            return await _answer(http, reader, limit)
    except (OSError, h11.RemoteProtocolError) as error:
        raise NoWholeAnswer from error
    finally:
        writer.transport.abort()
        with contextlib.suppress(OSError):
            await writer.wait_closed()


async def _answer(http: h11.Connection, reader: asyncio.StreamReader, limit: int) -> Answer:
    """Read one response. Raises `TooLong` if its body exceeds the limit."""
    head, body = None, bytearray()
    while True:
        match event := http.next_event():
            case h11.NEED_DATA:
                async with asyncio.timeout(_READ_TIMEOUT):
                    http.receive_data(await reader.read(2**18))
            case h11.Response():
                head = event
            case h11.Data(data=data):
                body += data
                if len(body) > limit:
                    raise TooLong
            case h11.EndOfMessage() if head:
                headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
                return Answer(head.status_code, head.reason.decode("latin-1"), headers, bytes(body))
            case h11.InformationalResponse():
                pass
            case _:
                raise h11.RemoteProtocolError("the connection ended before the answer")
