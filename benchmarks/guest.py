"""What one backend costs a login node. strace counts the processes under an sshd for each situation."""

import asyncio
import contextlib
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.bare import Bare, has_succeeded
from benchmarks.rig import Rig
from jobferry.sandbox import debian
from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.harness.waiting import eventually

# Every timer of a backend comes round in this time, but for the hourly look at the queues.
WINDOW = 600
SETTLING = 100
COMMANDS = ("squeue", "sbatch", "sacct", "sinfo", "scontrol", "sacctmgr")


class Traced:
    """A backend with default settings, on a login node of its own."""

    def __init__(self, rig, strace, name):
        self.name, self._rig, self._log = name, rig, rig.directory / f"{name}.strace"
        sshd = rig.enter_context(Sshd(rig.directory, env=rig.slurm.slurm.env))
        (self._server,) = (
            psutil.Process(one.pid)
            for one in psutil.net_connections("tcp")
            if one.laddr.port == sshd.port and one.status == psutil.CONN_LISTEN
        )
        calls = "trace=fork,vfork,clone,clone3,execve"
        argv = [strace.program("strace"), "-f", "-e", calls, "-o", self._log, "-p", str(self._server.pid)]
        tracer = subprocess.Popen(argv, env=strace.env, stderr=subprocess.DEVNULL)
        rig.callback(tracer.kill)
        eventually(lambda: "TracerPid:\t0" not in Path(f"/proc/{self._server.pid}/status").read_text())
        rig.home.secret(name, {"ssh-privatekey": sshd.private_key})
        ssh = Login.of(sshd).ssh | {"secretName": name}
        rig.home.backend({"type": "slurm", "ssh": ssh, "workRoot": f"~/{name}"}, name).shows("Ready")
        self.root = sshd.home / name

    def job(self, name, **spec):
        return self._rig.home.job({"backend": self.name, "script": "true", **spec}, name)

    def counts(self):
        text = self._log.read_text(errors="replace")
        starts = re.findall(r"^\d+ +(?:v?fork|clone3?)\((?!.*CLONE_THREAD)", text, re.MULTILINE)
        programs = Counter(re.findall(r'execve\("[^"]*/([^"/]+)"(?!.*ENOENT)', text))
        return Counter({"processes": len(starts)} | {name: programs[name] for name in COMMANDS})

    def resident(self):
        """The processes of its connection, and their share of memory in MiB."""
        sizes = []
        for process in self._server.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_full_info().pss / 2**20)
        return len(sizes), sum(sizes)

    def inodes(self):
        return sum(1 for _ in self.root.rglob("*"))


async def end_of(rig, job, clock):
    """Start a job hours before it is due, and time how soon its end shows."""
    async with Bare.of(rig.home) as bare, bare.watching(1, has_succeeded) as times:
        await asyncio.to_thread(
            rig.slurm.admin, "scontrol", "update", f"job={job.status['nativeId']}", "StartTime=now"
        )
        return (await times)[job.name] - float(clock.read_text())


def costs_of_a_job(node):
    for label, spec, count in (("a job", {}, 1), ("a task of 100", {"array": {"count": 100}}, 100)):
        inodes, before = node.inodes(), node.counts()
        job = node.job(f"of-{count}", **spec)
        assert job.outcome(600) == ("Completed", 0)
        yield f"{label}: processes, apply to end", (node.counts() - before)["processes"] / count
        yield f"{label}: files and folders", (node.inodes() - inodes) / count
        job.delete()
        job.gone()
        yield f"{label}: of those, after deletion", (node.inodes() - inodes) / count


def measure():
    with Rig() as rig:
        strace = debian.unpack("strace", ["strace"], rig.directory / "strace")
        nodes = {name: Traced(rig, strace, name) for name in ("idle", "due", "waiting", "running")}
        yield "a first connection: processes", nodes["idle"].counts()["processes"]
        clock = Path(rig.slurm.folder(), "ended")
        due = nodes["due"].job(
            "due", script=f"sleep 10; date +%s.%N >{clock}", nativeArgs=["--begin=now+2hours"]
        )
        for number in range(200):
            nodes["waiting"].job(f"waiting-{number}", nativeArgs=["--hold"])
        nodes["running"].job("running", script="sleep 3600")
        time.sleep(SETTLING)
        before = {name: node.counts() for name, node in nodes.items()}
        time.sleep(WINDOW)
        for name, node in nodes.items():
            counts, (processes, memory) = node.counts() - before[name], node.resident()
            print(f"  {name}: {dict(counts)}", flush=True)
            yield f"{name}: processes a minute", counts.pop("processes") * 60 / WINDOW
            yield f"{name}: Slurm commands in 10 minutes", counts.total() * 600 / WINDOW
            yield f"{name}: resident processes", processes
            yield f"{name}: their memory, MiB", memory
        yield "due: its end shows after, s", asyncio.run(end_of(rig, due, clock))
        yield from costs_of_a_job(nodes["idle"])
