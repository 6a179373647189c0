"""The board's HTTP server. It acts with the caller's credentials, so it answers only the caller's page."""

import contextlib
import json
import logging
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib import resources
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic.alias_generators import to_camel

from jobferry.board.answers import Answers, Query
from jobferry.board.feed import HEARTBEAT, Feed
from jobferry.board.problems import PROBLEMS, in_plain_words
from jobferry.board.summaries import JobRow
from jobferry.kube.client import ApiError, ConfigError, Object

_LOOPBACK = "127.0.0.1"
# On any port, since a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_NAME = "[a-z0-9][-.a-z0-9]*"
_JOB = f"/{{token}}/jobs/{{namespace:{_NAME}}}/{{name:{_NAME}}}"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With no trusted type allowed, the browser refuses every way of turning a string into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """Serves the page's files, the feed and the answers, on loopback and behind a secret URL."""

    def __init__(self, answers: Answers, feed: Feed, namespace: str, context: str | None) -> None:
        self._answers, self._feed, self._namespace, self._context = answers, feed, namespace, context
        # In the path and not in a cookie, which a browser would send to every other port of loopback.
        self._token = secrets.token_hex(16)
        self._files = {
            file.name: file.read_bytes()
            for file in (resources.files("jobferry.board") / "page").iterdir()
            if PurePath(file.name).suffix in _TYPES
        }

    @contextlib.asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[str]:
        """Listen for as long as the block runs, and give it the page's URL."""
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/{token}", self._add_slash)
        app.router.add_get("/{token}/events", self._events, allow_head=False)
        app.router.add_get(_JOB, self._about_job(self._answers.job))
        app.router.add_get(f"{_JOB}/tasks", self._about_job(self._answers.tasks))
        app.router.add_get(f"{_JOB}/log", self._log, allow_head=False)
        app.router.add_get("/{token}/usage", self._usage)
        app.router.add_get("/{token}/{file:[^/]*}", self._file)
        # A malformed request is not worth a traceback.
        quiet = logging.getLogger(f"{__name__}.http")
        quiet.addFilter(lambda record: not (record.exc_info and hasattr(record.exc_info[1], "code")))
        runner = web.AppRunner(
            app, access_log=None, logger=quiet, shutdown_timeout=0.1, handler_cancellation=True
        )
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, _LOOPBACK, port).start()
            except OSError as error:
                raise ConfigError(f"Cannot listen on port {port}: {error.strerror}") from error
            yield f"http://{_LOOPBACK}:{runner.addresses[0][1]}/{self._token}/"
        finally:
            await runner.cleanup()
            await self._answers.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuse a request that names another host or lacks the URL's secret, and explain any failure."""
        # Another site can point a name of its own at loopback.
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="The board answers only as 127.0.0.1 or localhost.")
        given = request.raw_path.removeprefix("/").partition("/")[0]
        if not (given.isascii() and secrets.compare_digest(given, self._token)):
            raise web.HTTPForbidden(text="Open the whole URL that `jobferry board` printed.")
        try:
            return await handler(request)
        except PROBLEMS as error:
            status = error.status if isinstance(error, ApiError) and 400 <= error.status < 500 else 502
            return web.json_response({"problem": in_plain_words(error)}, status=status)

    async def _add_slash(self, _: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{self._token}/")

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        return web.Response(
            body=self._files[name], content_type=_TYPES[PurePath(name).suffix], charset="utf-8"
        )

    async def _events(self, request: web.Request) -> web.StreamResponse:
        """Stream the feed as server-sent events. The first also has what the page needs to start."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        opening: Object = {
            "start": {
                "namespace": self._namespace,
                "context": self._context,
                "fields": [to_camel(name) for name in JobRow._fields],
                "heartbeat": HEARTBEAT,
            }
        }
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async with contextlib.aclosing(self._feed.messages()) as messages:
                async for message in messages:
                    text, opening = json.dumps(opening | message, separators=(",", ":")), {}
                    await response.write(f"data: {text}\n\n".encode())
        return response

    def _about_job(self, answer: Callable[[str, str, Query], Awaitable[Object]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            path = request.match_info
            return web.json_response(await answer(path["namespace"], path["name"], request.query))

        return handle

    async def _usage(self, request: web.Request) -> web.Response:
        return web.json_response(await self._answers.usage(request.query))

    async def _log(self, request: web.Request) -> web.StreamResponse:
        """Stream a log, as a JSON object on each line."""
        log = await self._answers.log(
            request.match_info["namespace"], request.match_info["name"], request.query
        )
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async with contextlib.aclosing(log) as messages:
                async for message in messages:
                    await response.write(f"{json.dumps(message)}\n".encode())
        return response


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
