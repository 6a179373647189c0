"""A client with as little cost of its own as Python allows. It makes the load, and is the floor."""

import asyncio
import contextlib
import json
import time

import aiohttp

from tests.harness.cluster import manifest

AT_ONCE = 16
PATIENCE = 3600


class Bare:
    def __init__(self, session, path):
        self._session, self._path = session, path

    @classmethod
    @contextlib.asynccontextmanager
    async def of(cls, namespace, group="jobferry.dev", plural="batchjobs"):
        plane = namespace.cluster.control_plane
        async with aiohttp.ClientSession(
            f"https://127.0.0.1:{plane.port}",
            connector=aiohttp.TCPConnector(ssl=plane.tls),
            timeout=aiohttp.ClientTimeout(total=PATIENCE),
            raise_for_status=True,
        ) as session:
            yield cls(session, f"/apis/{group}/v1/namespaces/{namespace.name}/{plural}")

    async def create(self, body):
        async with self._session.post(self._path, json=body) as answer:
            await answer.read()

    async def job(self, name, spec, **metadata):
        await self.create(manifest("BatchJob", name, spec, **metadata))

    async def merge(self, name, patch):
        headers = {"Content-Type": "application/merge-patch+json"}
        async with self._session.patch(f"{self._path}/{name}", json=patch, headers=headers) as answer:
            await answer.read()

    async def version(self):
        async with self._session.get(self._path, params={"limit": 1}) as answer:
            return (await answer.json())["metadata"]["resourceVersion"]

    async def metadata(self):
        headers = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        async with self._session.get(self._path, headers=headers) as answer:
            return [item["metadata"] for item in (await answer.json())["items"]]

    @contextlib.asynccontextmanager
    async def watching(self, count, check):
        """Gives a task for the times, by name, at which `count` objects first pass the check from now on."""
        task = asyncio.create_task(self._watch(await self.version(), count, check))
        try:
            yield task
        finally:
            task.cancel()

    async def _watch(self, version, count, check):
        times = {}
        while True:
            async with self._session.get(
                self._path, params={"watch": 1, "resourceVersion": version}
            ) as answer:
                async for line in answer.content:
                    body = json.loads(line)["object"]
                    version = body["metadata"]["resourceVersion"]
                    if check(body.get("status", {})):
                        times.setdefault(body["metadata"]["name"], time.time())
                    if len(times) == count:
                        return times


async def for_each(items, work):
    rest = iter(items)

    async def worker():
        for item in rest:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(AT_ONCE)))


def is_queued(status):
    assert status.get("phase") != "Failed", status
    return status.get("phase") == "Queued"


def has_succeeded(status):
    assert status.get("phase") != "Failed", status
    return status.get("phase") == "Succeeded"
