"""The operator's HTTP server, for `--listen`."""

import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass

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


Handler = Callable[[Request], Awaitable[Object | str | bytes]]
Route = tuple[str, Handler]


class HttpError(Exception):
    """Ends a request with this status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextlib.asynccontextmanager
async def serving(host: str, port: int, routes: list[Route]) -> AsyncIterator[str]:
    """Answers GET and POST requests. Gives the address at which others reach it."""
    # A stranger's malformed request is not worth a traceback.
    quiet = logging.getLogger(f"{__name__}.http")
    quiet.addFilter(lambda record: not (record.exc_info and hasattr(record.exc_info[1], "code")))
    app = web.Application()
    app.add_routes(
        method(path, _adapted(handler)) for path, handler in routes for method in (web.get, web.post)
    )
    runner = web.AppRunner(app, access_log=None, logger=quiet, shutdown_timeout=1, max_line_size=2**15)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}") from error
        except UnicodeError as error:
            raise ConfigError(f"Cannot listen on {host}, which is no host's name") from error
        yield _address(host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


def _address(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):
        host = os.environ.get("POD_IP") or socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
