"""A watch without kopf, for callers that choose objects by field or have to show its errors."""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import NoReturn

from jobferry.kube.cache import Cache
from jobferry.kube.caches import relist
from jobferry.kube.client import Api, ApiError, Object

# The API server ends each watch in time, so one that outlasts its time by this much has died in silence.
_GRACE = 15
_WATCH_SECONDS = 60
_LONGEST_PAUSE = 15
GONE = 410

log = logging.getLogger(__name__)


async def watch(
    api: Api, path: str, version: str, seconds: int, take: Callable[[str, Object], None], fields: str = ""
) -> None:
    """Hand `take` the type and the object of each event of one request, bookmarks too."""
    query = {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": version,
        "timeoutSeconds": str(seconds),
        **({"fieldSelector": fields} if fields else {}),
    }
    rest = b""
    try:
        async with asyncio.timeout(seconds + _GRACE):
            async for chunk in api.stream(path, query):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(parsed, lines):
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"].get("code", 500), event["object"].get("message", ""))
                    take(event["type"], event["object"])
    except TimeoutError:
        raise ApiError(0, "The API server has fallen silent") from None


def parsed(text: bytes) -> Object:
    try:
        answer: Object = json.loads(text)
    except ValueError:
        raise ApiError(0, f"The API server's answer is not JSON: {text[:80]!r}") from None
    return answer


async def keep_filled(api: Api, cache: Cache, fields: str, on_list: Callable[[], None]) -> NoReturn:
    """Keep a cache current with the objects that have these fields, until cancelled."""
    version, pause = "", 1

    def take(kind: str, body: Object) -> None:
        nonlocal version
        version = body["metadata"]["resourceVersion"]
        if kind != "BOOKMARK":
            (cache.remove if kind == "DELETED" else cache.put)(body)

    while True:
        try:
            version = str(await relist(api, cache, "", fields))
            on_list()
            while True:
                # Side by side, so that a proxy which cuts every watch short causes no storm.
                watching = watch(api, cache.resource.path(), version, _WATCH_SECONDS, take, fields)
                await asyncio.gather(watching, asyncio.sleep(1))
                pause = 1
        except ApiError as error:
            if error.status != GONE:
                log.warning(
                    "The watch of %s with %s is interrupted: %s", cache.resource.plural, fields, error
                )
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)
