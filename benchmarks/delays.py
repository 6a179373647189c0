"""How soon a job reaches Slurm, and how soon its end shows in status, while 200 others are queued."""

import asyncio
import statistics
import time
from pathlib import Path

from benchmarks.bare import Bare, has_succeeded, is_queued
from benchmarks.rig import HELD, Rig


async def to_the_queue(rig, name):
    """Until status has the job's id, which is a write later than Slurm has the job."""
    async with Bare.of(rig.home) as bare, bare.watching(1, is_queued) as times:
        began = time.time()
        await bare.job(name, HELD)
        return (await times)[name] - began


async def to_the_result(rig, series, *, count, gap):
    """For jobs that end `gap` seconds apart. A job's last command writes down the time."""
    folder = await asyncio.to_thread(rig.slurm.folder)
    async with Bare.of(rig.home) as bare, bare.watching(count, has_succeeded) as times:
        for number in range(count):
            script = f"sleep {4 + number * gap}; date +%s.%N >{folder}/$JOBFERRY_NAME"
            await bare.job(f"{series}-{number}", {"backend": "site", "script": script})
        shown = await times
    return sorted(at - float(Path(folder, name).read_text()) for name, at in shown.items())


def measure():
    with Rig() as rig:
        firsts = []
        for number in range(5):
            time.sleep(0.5)
            firsts.append(asyncio.run(to_the_queue(rig, f"single-{number}")))
        yield "one job: create to Queued, the slowest of 5, s", max(firsts)
        asyncio.run(rig.burst(195))
        rig.settle()
        calls, _, writes = rig.quiet()
        yield "200 quiet jobs: calls in 30 s", calls
        yield "200 quiet jobs: API writes", writes

        before = rig.writes("status") + rig.writes("finalizer")
        yield (
            "a lone end: median, s",
            statistics.median(asyncio.run(to_the_result(rig, "lone", count=5, gap=8))),
        )
        yield (
            "a job that starts at once: writes to it",
            (rig.writes("status") + rig.writes("finalizer") - before) / 5,
        )
        yield (
            "20 close ends: the 19th, s",
            asyncio.run(to_the_result(rig, "close", count=20, gap=0.1))[18],
        )
        yield (
            "an endless stream: the slowest, s",
            asyncio.run(to_the_result(rig, "stream", count=40, gap=1.5))[-1],
        )
