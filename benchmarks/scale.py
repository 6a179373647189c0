"""10,000 live jobs: the time for each, memory, the cost of quiet, and a restart beside finished ones."""

import asyncio
import json
import time

from benchmarks.bare import Bare, for_each, is_queued
from benchmarks.rig import HELD, Rig
from jobferry.api import names

FEW, MANY = 1000, 10_000
PLAIN = {"backend": "site", "command": ["true"]}


async def copy_finished(rig, status):
    async def copy(number):
        await bare.job(f"finished-{number}", PLAIN, finalizers=[names.FINALIZER])
        await bare.merge(f"finished-{number}/status", {"status": status})

    async with Bare.of(rig.home) as bare:
        await for_each(range(MANY), copy)


async def restart(rig):
    """The seconds from the start of the process until a job made at that moment shows Queued."""
    async with Bare.of(rig.home) as bare, bare.watching(1, is_queued) as times:
        await bare.job("new", HELD)
        began = time.time()
        await asyncio.to_thread(rig.start_operator)
        return (await times)["new"] - began


async def latest_version(rig):
    async with Bare.of(rig.home) as bare:
        return int(await bare.version())


async def old_jobs_written(rig, since):
    async with Bare.of(rig.home) as bare:
        return sum(
            int(one["resourceVersion"]) > since and one["name"] != "new" for one in await bare.metadata()
        )


def measure():
    with Rig() as rig:
        few = asyncio.run(rig.burst(FEW)) / FEW
    with Rig() as rig:
        sample = rig.home.job(PLAIN)
        finished = sample.result()
        yield "a finished job as etcd stores it, KiB", len(json.dumps(sample.get(), separators=",:")) / 1024
        many = asyncio.run(rig.burst(MANY)) / MANY
        yield "time for each of 1,000 jobs, ms", few * 1000
        yield "time for each of 10,000 jobs, ms", many * 1000
        yield "time for each job: ratio", many / few
        rig.settle()
        calls, share, writes = rig.quiet()
        yield "10,000 quiet jobs: calls in 30 s", calls
        yield "10,000 quiet jobs: API writes", writes
        yield "10,000 quiet jobs: % of a core", share * 100
        yield "10,000 live jobs: peak, MiB", rig.peak_mebibytes()

        rig.own.kill()
        asyncio.run(copy_finished(rig, finished))
        version = asyncio.run(latest_version(rig))
        yield "restart: until a new job is Queued, s", asyncio.run(restart(rig))
        rig.settle()
        yield "restart: peak, MiB", rig.peak_mebibytes()
        yield "restart: writes to old jobs", asyncio.run(old_jobs_written(rig, version))
