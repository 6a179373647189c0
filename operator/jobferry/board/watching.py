"""Keeps one resource's table in the feed current, and says there whether that is working.

It lists as the operator's informer does. It watches without kopf, which would hide the silences and refusals
that the page has to show, and would end the whole board when one watch fails.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from jobferry.board.feed import Feed
from jobferry.board.problems import in_plain_words
from jobferry.board.summaries import key_of
from jobferry.kube.client import NAMESPACES, Api, ApiError, ConfigError, Object, Resource
from jobferry.kube.listing import list_each
from jobferry.kube.watching import GONE, parsed, watch

_WATCH_SECONDS = 30
_CHECK_SECONDS = 60
_LONGEST_PAUSE = 15
_NAMESPACE_PAUSE = 3


class Watch:
    """Lists and watches one resource, and puts the `summary` of each object in the feed.

    Its state goes in the table `watches`: loading, live, stale (the rows stay) or denied (the rows go).
    """

    def __init__(
        self, api: Api, feed: Feed, resource: Resource, namespace: str, summary: Callable[[Object], object]
    ) -> None:
        self._api, self._feed, self._summary = api, feed, summary
        self._resource, self._namespace = resource, namespace
        self._path, self._table = resource.path(namespace), resource.plural
        self._version = ""
        self._heard: int | None = None
        self._tell("loading")

    async def check(self) -> None:
        """Try a list and a watch, and raise the `ApiError` of a caller who may not do both."""
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                text = b"".join([chunk async for chunk in self._api.stream(self._path, {"limit": "1"})])
        except TimeoutError:
            raise ApiError(0, f"The API server sent no list within {_CHECK_SECONDS} s") from None
        self._version = parsed(text)["metadata"]["resourceVersion"]
        await self._watch(1)

    async def run(self) -> None:
        """List and watch until cancelled. After any error, list again, with a growing pause."""
        pause = 1
        while True:
            try:
                await self._list()
                while True:
                    # Side by side, so that a proxy which cuts every watch short causes no storm.
                    await asyncio.gather(self._watch(_WATCH_SECONDS), asyncio.sleep(1))
                    pause = 1
            except (ApiError, ConfigError) as error:
                status = error.status if isinstance(error, ApiError) else 0
                # Without its CRD, there is nothing to watch either.
                if status in (403, 404):
                    self._tell("denied", str(error))
                    self._feed.keep_only(self._table, set())
                    pause = _LONGEST_PAUSE
                # A version that is too old is routine, unless it happens again at once.
                elif status != GONE or pause > 1:
                    self._tell("stale", in_plain_words(error))
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _tell(self, state: str, message: str = "") -> None:
        """Publish this watch's state. A stale one also says when the API server was last heard."""
        since = self._heard if state == "stale" else None
        self._feed.put("watches", self._table, {"state": state, "message": message, "since": since})

    async def _list(self) -> None:
        """Replace the table with a full list, which also shows what was deleted meanwhile."""
        seen = set[str]()

        def take(body: Object) -> None:
            seen.add(key_of(body))
            self._feed.put(self._table, key_of(body), self._summary(body))

        version = await list_each(self._api, self._resource, take, namespace=self._namespace)
        self._feed.keep_only(self._table, seen)
        self._version, self._heard = str(version), int(time.time())
        self._tell("live")

    async def _watch(self, seconds: int) -> None:
        """Apply the events of one watch request, which the API server ends after `seconds`."""
        await watch(self._api, self._path, self._version, seconds, self._apply)
        self._heard = int(time.time())

    def _apply(self, kind: str, body: Object) -> None:
        self._version, self._heard = body["metadata"]["resourceVersion"], int(time.time())
        if kind != "BOOKMARK":
            self._feed.put(self._table, key_of(body), None if kind == "DELETED" else self._summary(body))


async def watch_for_namespace(api: Api, feed: Feed, name: str) -> None:
    """Say in the feed that the namespace does not exist, until it does or that cannot be known."""
    with contextlib.suppress(ApiError, ConfigError):
        while not await api.get(NAMESPACES.path(name=name)):
            feed.put("scope", "missing", True)
            await asyncio.sleep(_NAMESPACE_PAUSE)
    feed.put("scope", "missing", None)
