"""New servers for one run of a benchmark, with every setting of the backend but maxJobs at its default."""

import re
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.bare import PATIENCE, Bare, for_each, is_queued
from tests.harness.operator import Operator
from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.targets.slurm import SlurmTarget

HELD = {"backend": "site", "command": ["true"], "nativeArgs": ["--hold"]}
QUIET_SECONDS = 30
# What sbatch, squeue, sinfo and `scontrol show` send. The rest comes from the nodes, or from the benchmark.
_OF_CLIENTS = re.compile(r"REQUEST_(SUBMIT_BATCH_JOB|(JOB|JOB_USER|NODE|PARTITION|FED|BUILD)_INFO\w*)")


def client_calls(slurm):
    """What slurmctld has counted, by kind."""
    done = slurm.run("sdiag")
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"^\s+(\w+)\s+\(\s*\d+\) count:(\d+)", done.stdout, re.MULTILINE)
    return Counter({kind: int(count) for kind, count in rows if _OF_CLIENTS.fullmatch(kind)})


class Rig(Servers):
    def __enter__(self):
        super().__enter__()
        # A controller under load is slow, and not down.
        self.slurm = self.target(
            SlurmTarget, extra_conf="MessageTimeout=60\nSchedulerParameters=batch_sched_delay=0"
        )
        self.home = self.cluster().namespace()
        self.own = Operator(self.cluster().control_plane.kubeconfig, self.directory / "operator.log")
        self.callback(self.own.kill)
        self.start_operator()
        self.home.secret("key", {"ssh-privatekey": self.slurm.login.private_key})
        self.backend = self.home.backend({"type": "slurm", **self.slurm.spec(maxJobs=20_000)})
        self.backend.shows("Ready")
        return self

    def start_operator(self, **more):
        self.own.start(f"--namespace={self.home.name}", **more)

    async def burst(self, count, spec=HELD, prefix="job"):
        """The seconds from the first create until all show Queued."""
        async with Bare.of(self.home) as bare, bare.watching(count, is_queued) as times:
            began = time.time()
            await for_each(range(count), lambda number: bare.job(f"{prefix}-{number}", spec))
            return max((await times).values()) - began

    def settle(self):
        """Until the operator has written nothing for longer than a poll takes to come."""

        def is_still():
            before = self.writes()
            time.sleep(QUIET_SECONDS + 3)
            return self.writes() == before and not self.own.metric("jobferry_work_queue_depth")

        eventually(is_still, patience=PATIENCE)

    def writes(self, kind=""):
        return self.own.metric(f'jobferry_api_writes_total{{kind="{kind}')

    def calls(self):
        return client_calls(self.slurm.slurm)

    def submitted(self):
        return self.calls()["REQUEST_SUBMIT_BATCH_JOB"]

    def quiet(self, windows=2):
        """The most calls in any of some windows of 30 s, the share of a core, and the writes."""
        writes, cpu, began, counts = self.writes(), self.cpu_seconds(), time.monotonic(), []
        for _ in range(windows):
            before = self.calls()
            time.sleep(QUIET_SECONDS)
            print("  calls:", dict(calls := self.calls() - before), flush=True)
            counts.append(calls.total())
        share = (self.cpu_seconds() - cpu) / (time.monotonic() - began)
        return max(counts), share, self.writes() - writes

    def cpu_seconds(self):
        return sum(psutil.Process(self.own.process.pid).cpu_times()[:2])

    def peak_mebibytes(self):
        return (
            int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.own.process.pid}/status").read_text())[1])
            / 1024
        )
