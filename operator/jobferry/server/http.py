"""The operator's HTTP server, for `--listen`."""

import contextlib
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from jobferry.kube.client import ConfigError, Object


@dataclass(frozen=True)
class Request:
    """The parts of an HTTP request that handlers use."""

    path: Mapping[str, str]
    """The values of the route's placeholders."""
    raw_path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: AsyncIterable[bytes] | None = None
    """That of a POST. It is not read until a handler asks for it."""
    peer: Mapping[str, Any] | None = None
    """The caller's certificate, where the server has demanded one."""


Handler = Callable[[Request], Awaitable[Object | str | bytes]]
StreamHandler = Callable[[Request], Awaitable[AsyncIterable[bytes]]]
Route = tuple[str, Handler]


class HttpError(Exception):
    """Ends a request with this status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextlib.asynccontextmanager
async def serving(host: str, port: int, routes: list[Route]) -> AsyncIterator[str]:
    """Answers GET and POST requests. Gives the address at which others reach it."""
    app = web.Application()
    app.add_routes(
        method(path, _adapted(handler)) for path, handler in routes for method in (web.get, web.post)
    )
    async with _listening(app, host, port, None) as port_taken:
        host = reached_at(host)
        yield f"http://[{host}]:{port_taken}" if ":" in host else f"http://{host}:{port_taken}"


def streaming(
    host: str, port: int, tls: ssl.SSLContext, handler: StreamHandler
) -> contextlib.AbstractAsyncContextManager[int]:
    """Answers every request over TLS with a stream, and its errors as plain text. Gives the port."""

    async def handle(request: web.Request) -> web.StreamResponse:
        peer = request.get_extra_info("peercert")
        try:
            chunks = await handler(
                Request({}, request.rel_url.raw_path, request.query, request.headers, peer=peer)
            )
        except HttpError as declined:
            return web.Response(text=str(declined), status=declined.status)
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        try:
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(chunk)
        except (HttpError, ConnectionError):
            # An answer that is cut off must not pass for a whole one.
            if request.transport:
                request.transport.abort()
        return response

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    return _listening(app, host, port, tls, handler_cancellation=True)


@contextlib.asynccontextmanager
async def _listening(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None, **options: Any
) -> AsyncIterator[int]:
    # A stranger's malformed request is not worth a traceback.
    quiet = logging.getLogger(f"{__name__}.http")
    quiet.addFilter(lambda record: not (record.exc_info and hasattr(record.exc_info[1], "code")))
    runner = web.AppRunner(
        app, access_log=None, logger=quiet, shutdown_timeout=1, max_line_size=2**15, **options
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}") from error
        except UnicodeError as error:
            raise ConfigError(f"Cannot listen on {host}, which is no host's name") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def reached_at(host: str) -> str:
    """Return the name or address at which others reach a server that listens on this one."""
    return (os.environ.get("POD_IP") or socket.gethostname()) if host in ("0.0.0.0", "::") else host


def _adapted(handler: Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
    """Wrap a handler for aiohttp, with its answer or its `HttpError` as the response."""

    async def handle(request: web.Request) -> web.Response:
        body = request.content.iter_any() if request.method == "POST" else None
        try:
            answer = await handler(
                Request(request.match_info, request.rel_url.raw_path, request.query, request.headers, body)
            )
        except HttpError as declined:
            return web.json_response({"message": str(declined)}, status=declined.status)
        except ConnectionError:
            return web.json_response({"message": "The request was cut off"}, status=400)
        if isinstance(answer, bytes):
            return web.Response(body=answer, headers={"Cache-Control": "no-store"})
        if isinstance(answer, str):
            return web.Response(
                text=answer, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            )
        return web.json_response(answer, headers={"Cache-Control": "no-store"})

    return handle
