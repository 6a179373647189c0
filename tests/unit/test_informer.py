"""The real kopf against a stub API server. These fail if kopf changes what kube/kopf_session.py relies on."""

import asyncio
import contextlib
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer
from kubernetes.aio.client import Configuration

from jobferry.kube import kopf_session
from jobferry.kube.cache import Cache
from jobferry.kube.client import PODS, Api, Login
from jobferry.kube.health import Health
from jobferry.kube.informer import Informer

pytestmark = pytest.mark.timeout(60)
EXPIRED = {"type": "ERROR", "object": {"code": 410}}


def pod(name, version):
    return {"metadata": {"namespace": "lab", "name": name, "uid": name, "resourceVersion": str(version)}}


class OnlyPods(list):
    """Stands in for `Caches`."""

    only = ()

    def scopes(self, _):
        return [""]


class Stub:
    """An API server with pods only. Each watch waits until the test answers it."""

    def __init__(self):
        self.pods, self.version, self.lists = [pod("a", 5)], 7, 0
        self.cache, self.health = Cache(PODS), Health()
        self._watches, self._answers = asyncio.Queue(), asyncio.Queue()

    async def next_watch(self):
        """The query of the next watch."""
        return await self._watches.get()

    def answer(self, *events, status=200):
        self._answers.put_nowait((status, "".join(f"{json.dumps(event)}\n" for event in events)))

    async def serve(self, request):
        kinds = [
            {"name": f"{name}s", "singularName": name, "kind": name.title(), "namespaced": name == "pod"}
            | {"verbs": ["list", "watch"]}
            for name in ("pod", "namespace")
        ]
        discovery = {"/api": {"versions": ["v1"]}, "/apis": {"groups": []}, "/api/v1": {"resources": kinds}}
        if request.path in discovery:
            return web.json_response(discovery[request.path])
        if "watch" not in request.query:
            self.lists += 1
            return web.json_response({"metadata": {"resourceVersion": str(self.version)}, "items": self.pods})
        self._watches.put_nowait(dict(request.query))
        status, text = await self._answers.get()
        return web.Response(status=status, text=text)


@contextlib.asynccontextmanager
async def informed():
    stub, app = Stub(), web.Application()
    app.router.add_get("/{path:.*}", stub.serve)
    async with LoopbackServer(app, host="127.0.0.1") as server:
        api = Api(Login(Configuration(host=f"http://127.0.0.1:{server.port}"), "lab", None))
        informer = Informer(api, OnlyPods([stub.cache]), stub.health)
        await informer.list_all()
        running = asyncio.create_task(informer.run(started=lambda: None))
        try:
            yield stub
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            await api.close()


def test_a_watch_begins_at_our_list_and_an_expired_one_shows_what_was_deleted():
    async def scenario():
        async with informed() as stub:
            assert await stub.next_watch() == {
                "watch": "true",
                "allowWatchBookmarks": "true",
                "timeoutSeconds": "60",
                "resourceVersion": "7",
            }
            stub.answer({"type": "ADDED", "object": pod("b", 8)})
            assert ((await stub.next_watch())["resourceVersion"], stub.lists) == ("8", 1)
            while not stub.cache.get(("lab", "b")):
                await asyncio.sleep(0.01)

            stub.pods, stub.version = [pod("b", 8)], 20
            stub.answer(EXPIRED)
            assert ((await stub.next_watch())["resourceVersion"], stub.lists) == ("20", 2)
            assert list(stub.cache) == [("lab", "b")]

    asyncio.run(scenario())


def test_a_watch_that_lasts_without_an_event_needs_no_new_list(monkeypatch):
    monkeypatch.setattr(kopf_session, "_WATCH_SECONDS", 0)

    async def scenario():
        async with informed() as stub:
            await stub.next_watch()
            stub.answer()
            assert ((await stub.next_watch())["resourceVersion"], stub.lists) == ("7", 1)

    asyncio.run(scenario())


@pytest.mark.parametrize("status", [403, 404, 500])
def test_a_refused_watch_is_unhealthy_and_is_tried_again(status):
    async def scenario():
        async with informed() as stub:
            down = []
            await stub.next_watch()
            for answer in (200, status, 200):
                stub.answer(status=answer)
                await stub.next_watch()
                down.append(stub.health.down())
            assert down == [[], ["pods"], []]

    asyncio.run(scenario())
