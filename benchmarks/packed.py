"""Tasks that do nothing, packed into 4 slots, against HyperQueue and xargs.

`python -m benchmarks.packed COUNT` runs that many, and has each leave its index in a ledger.
"""

import asyncio
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.bare import Bare, has_succeeded
from benchmarks.peers import HERE, PYTHON
from benchmarks.rig import Rig

COUNT, SLOTS = 10_000, 4


def seconds_for(rig, name, **spec):
    """From the create until a watch shows Succeeded."""

    async def run():
        async with Bare.of(rig.home) as bare, bare.watching(1, has_succeeded) as times:
            began = time.time()
            await bare.job(name, {"backend": "site", **spec})
            return (await times)[name] - began

    return asyncio.run(run())


def inodes(rig, name):
    (folder,) = Path(rig.slurm.home).glob(f".jobferry/jobs/*/{name}-*")
    return len({path.lstat().st_ino for path in folder.rglob("*")})


def packed(rig, count, command=("true",)):
    array = {"count": count, "pack": {"slots": SLOTS}}
    return count / seconds_for(rig, f"of{count}", command=[*command], array=array)


def measure():
    with Rig() as rig:
        began = time.time()
        subprocess.run(f"seq {COUNT} | xargs -P {SLOTS} -n 1 true", shell=True, check=True)
        xargs = COUNT / (time.time() - began)
        argv = [PYTHON, "-P", HERE / "peer_hyperqueue.py", str(COUNT), str(SLOTS)]
        said = subprocess.run(argv, cwd=rig.directory, capture_output=True, text=True, check=True).stdout
        hyperqueue = COUNT / float(said.split()[-1])
        own, memory = packed(rig, COUNT), rig.peak_mebibytes()
        yield "packed: xargs, tasks a second", xargs
        yield "packed: HyperQueue, tasks a second", hyperqueue
        yield "packed: jobferry, tasks a second", own
        yield "packed: over HyperQueue", own / hyperqueue
        yield "packed: over xargs", own / xargs
        yield "packed: the operator's peak memory, MiB", memory
        yield "packed: time for each of 100,000 over 10,000", own / packed(rig, 10 * COUNT)
        yield "packed: the peak after 100,000, MiB", rig.peak_mebibytes()
        yield "packed: inodes for each of 100,000", inodes(rig, f"of{10 * COUNT}") / (10 * COUNT)


def once_each(count):
    with Rig() as rig:
        ledger = Path(rig.slurm.folder(), "ledger")
        rate = packed(rig, count, ["sh", "-c", f"echo $JOBFERRY_INDEX >>{ledger}"])
        starts = Counter(map(int, ledger.read_text().split()))
        print(f"{count} tasks in {count / rate:.0f} s, which is {rate:.0f} a second")
        print(f"Indexes by their number of starts: {dict(Counter(starts[index] for index in range(count)))}")
        print(f"Lines in the ledger: {starts.total()}; calls of sbatch: {rig.submitted()}")
        print(f"Inodes: {inodes(rig, f'of{count}')}; status writes: {rig.writes('BatchJob'):.0f}")
        print(f"The operator: {rig.peak_mebibytes():.0f} MiB at most, and {rig.cpu_seconds():.0f} s of CPU")


if __name__ == "__main__":
    once_each(int(sys.argv[1]))
