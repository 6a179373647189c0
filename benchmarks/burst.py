"""1,000 jobs at once, against the floor: a bare client's writes beside a bare loop of sbatch."""

import asyncio
import time

from benchmarks.bare import Bare, for_each, is_queued
from benchmarks.rig import HELD, Rig

COUNT = 1000
_LOOP = f"""\
printf '#!/bin/sh\\ntrue\\n' >bare.sh
for _ in $(seq {COUNT}); do sbatch --parsable --hold -o /dev/null bare.sh || exit; done"""


async def floor(rig):
    async def write(number):
        name = f"job-{number}"
        await bare.job(name, HELD)
        await bare.merge(name, {"metadata": {"finalizers": ["example.org/bare"]}})
        await bare.merge(f"{name}/status", {"status": {"phase": "Pending", "reason": "Submitting"}})
        await bare.merge(f"{name}/status", {"status": {"phase": "Queued", "nativeId": str(number)}})

    async with Bare.of(rig.cluster().namespace()) as bare, bare.watching(COUNT, is_queued) as times:
        began = time.time()
        await asyncio.gather(
            for_each(range(COUNT), write), asyncio.to_thread(rig.slurm.login.sh, _LOOP), times
        )
        return time.time() - began


def measure():
    with Rig() as rig:
        least = asyncio.run(floor(rig))
        rig.slurm.login.sh("scancel --me")
        cpu = rig.cpu_seconds()
        own = asyncio.run(rig.burst(COUNT))
        yield "burst: the floor, s", least
        yield "burst: jobferry, s", own
        yield "burst: ratio", own / least
        yield "burst: the operator's CPU until then, s", rig.cpu_seconds() - cpu
