"""One workload for jobferry, PSI/J and Toil on one Slurm: 1,000 jobs that wait, quiet, and 20 that run."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.bare import PATIENCE, Bare, for_each, has_succeeded
from benchmarks.rig import QUIET_SECONDS, Rig
from jobferry.sandbox.slurm_conf import PARTITIONS
from tests.harness.waiting import eventually

WAITING, RUNNING = 1000, 20
HERE = Path(__file__).parent
PYTHON = HERE.parent / ".venv-peers/bin/python"


class Own:
    def __init__(self, rig):
        self._rig = rig

    def submit(self, commands, *, wait):
        async def run():
            async with Bare.of(self._rig.home) as bare, bare.watching(len(commands), has_succeeded) as times:
                await for_each(
                    commands, lambda name: bare.job(name, {"backend": "site", "script": commands[name]})
                )
                return await times if wait else None

        return asyncio.run(run())

    def close(self):
        self._rig.own.kill()


class Peer:
    """It calls Slurm's commands directly, with no SSH, and writes to no API server."""

    def __init__(self, rig, name, first_on_path=None):
        slurm, home = rig.slurm.slurm, rig.directory / name
        home.mkdir()
        path = ":".join(filter(None, [first_on_path, slurm.env["PATH"]]))
        self._process = subprocess.Popen(
            slurm.account.visible_to([PYTHON, "-P", HERE / "peer.py", name]),
            env={**os.environ, **slurm.env, "PATH": path, "HOME": str(home), "TMPDIR": str(home)},
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self._process.stdout.readline() == "ready\n"

    def submit(self, commands, *, wait):
        self._process.stdin.writelines(f"{name} {command}\n" for name, command in commands.items())
        self._process.stdin.flush()
        return {self._process.stdout.readline().strip(): time.time() for _ in commands if wait}

    def close(self):
        self._process.kill()
        self._process.wait()


def set_partitions(rig, state):
    """All of them, since Toil chooses one by itself."""
    for name in PARTITIONS:
        rig.slurm.admin("scontrol", "update", f"PartitionName={name}", f"State={state}")


def workload(rig, name, tool):
    admin, first, folder = rig.slurm.admin, rig.calls(), rig.slurm.folder()
    # The same for all three: nothing starts while they submit, and then an admin holds it.
    set_partitions(rig, "DOWN")
    began, wanted = time.time(), rig.submitted() + WAITING
    tool.submit({f"waiting-{number}": "true" for number in range(WAITING)}, wait=False)
    eventually(lambda: rig.submitted() >= wanted, patience=PATIENCE, pause=0.25)
    took = time.time() - began
    admin("scontrol", "hold", ",".join(admin("squeue", "-h", "-o", "%i").split()))
    set_partitions(rig, "UP")
    time.sleep(5)
    before = rig.calls()
    time.sleep(QUIET_SECONDS)
    quiet = (rig.calls() - before).total()
    commands = {f"running-{n}": f"sleep {3 + n}; date +%s.%N >{folder}/running-{n}" for n in range(RUNNING)}
    shown = tool.submit(commands, wait=True)
    delays = sorted(at - float(Path(folder, job).read_text()) for job, at in shown.items())
    yield f"{name}: submitting 1,000, s", took
    yield f"{name}: end to result, median, s", delays[RUNNING // 2]
    yield f"{name}: end to result, 95th percentile, s", delays[RUNNING * 95 // 100 - 1]
    yield f"{name}: calls in a quiet 30 s", quiet
    yield f"{name}: calls in all, beside the submissions", (rig.calls() - first).total() - WAITING - RUNNING


def measure():
    if not PYTHON.exists():
        sys.exit("The peers are not installed. Run: make bench")
    with Rig() as rig:
        for name, start in (
            ("jobferry", Own),
            ("PSI/J", lambda rig: Peer(rig, "psij")),
            ("Toil", lambda rig: Peer(rig, "toil")),
        ):
            with contextlib.closing(start(rig)) as tool:
                yield from workload(rig, name, tool)
            rig.slurm.admin("scancel", "--state=PENDING")
