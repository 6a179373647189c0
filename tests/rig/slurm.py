"""A site with stub Slurm commands, whose answers have the form of tests/recordings/releases/slurm-24.11.json.

The operator's own shell scripts and the job script really run, but the rig's clock stands still meanwhile.
A job runs until it ends or calls `gate`, where it waits for `open_gate`.
"""

import asyncio
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from jobferry import clock
from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.base import Transport

_STUB = Path(__file__).with_name("stub.sh")
_COMMANDS = ("sbatch", "squeue", "sacct", "scancel", "sinfo", "scontrol", "gate", "date", "bash")
_HEADER = "JOBID|NAME|STATE|EXIT_CODE|NODELIST|REASON|WORK_DIR|\n"
_SCHEDULING_INTERVAL = 1


@dataclass
class SlurmJob:
    id: str
    name: str
    folder: str
    held: bool
    state: str = "PENDING"
    code: str = "0:0"
    process: subprocess.Popen | None = None
    shown: str = ""
    """The folder that listings show, if a site's plugin has changed it."""

    start: int | None = None
    """When the scheduler means to start it."""

    def row(self):
        reason = "None" if self.state != "PENDING" else "JobHeldUser" if self.held else "Priority"
        node = "node1" if self.process else ""
        start, folder = f"{self.start}|" if self.start else "", self.shown or self.folder
        return f"{self.id}|{self.name}|{self.state}|{self.code}|{node}|{reason}|{start}{folder}|\n"


class StubSlurm:
    def __init__(self, folder, timeline):
        self.home, self._spool, self._timeline = folder / "home", folder / "spool", timeline
        for path in (self.home, self._spool, folder / "bin"):
            path.mkdir(parents=True)
        for name in _COMMANDS:
            (folder / "bin" / name).symlink_to(_STUB)
        self.path = f"{folder / 'bin'}:{os.defpath}"
        self._env = {"PATH": self.path, "HOME": str(self.home), "SPOOL": str(self._spool)}
        self.jobs = {}
        self.full = False
        """No job starts."""
        self.reachable = True
        self.submit_time = 0
        """How long a session with submissions takes."""
        self.sessions_cut_off = self.at_once = self.most_at_once = 0
        self.sessions = []
        """When each began."""
        self._settle()
        self._scheduling = timeline.create_task(self._schedule())

    # What a test does and sees.

    def calls(self, command=None):
        """The command lines so far, of one command or of all."""
        return [line for line in self._read("calls").splitlines() if command in (None, line.split()[0])]

    def submissions(self):
        return sum(line.endswith("job.sh") for line in self.calls("sbatch"))

    def inject(self, command, lines):
        """Have a command run these shell lines first. `answer` does what it would do, and "" mends it."""
        (self._spool / f"{command}.fault").write_text(lines)

    def inject_once(self, command, lines):
        self.inject(command, f'rm "$SPOOL/{command}.fault"\n{lines}')

    def is_live(self, job_status):
        return self.jobs[job_status["nativeId"]].state in ("PENDING", "RUNNING")

    def release(self, job_status):
        self.jobs[job_status["nativeId"]].held = False

    def start(self, job_status):
        """Start a job now, whatever keeps it waiting."""
        self._start(self.jobs[job_status["nativeId"]])

    def open_gate(self):
        self._settle()
        (self._spool / "open").touch()
        for job in self._running():
            (self._spool / f"{job.id}.waiting").unlink()
            (self._spool / f"{job.id}.gate").write_text("\n")
            self._await(job)

    def forget_all_jobs(self):
        self._kill_jobs()
        self.jobs = {}

    def ledger(self):
        """The lines that jobs have appended to ~/ledger."""
        path = self.home / "ledger"
        return path.read_text().splitlines() if path.exists() else []

    def outputs(self, job):
        """The lines that all of a BatchJob's attempts and tasks wrote, sorted."""
        files = self.home.glob(f".jobferry/jobs/{job.namespace.name}/{job.name}-*/**/stdout")
        return sorted(line for file in files if file.is_file() for line in file.read_text().splitlines())

    def close(self):
        self._scheduling.cancel()
        self._kill_jobs()

    def _kill_jobs(self):
        for job in self._running():
            os.killpg(job.process.pid, signal.SIGKILL)
            job.process.wait()

    # The site.

    def sh(self, command, stdin):
        self._settle()
        done = subprocess.run(
            command,
            shell=True,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self.home,
            env=self._env,
            start_new_session=True,
            check=False,
        )
        self._settle()
        return done.stdout

    def has_hints(self):
        return any(self.home.glob(".jobferry/hints/*/*"))

    def _read(self, name):
        return (self._spool / name).read_text() if (self._spool / name).exists() else ""

    def _running(self):
        return [job for job in self.jobs.values() if job.state == "RUNNING"]

    def _settle(self):
        """Carry out what the stub commands have noted, and write down what they are to answer."""
        (self._spool / "now").write_text(f"{int(clock.timestamp())}\n")
        requests = self._read("requests")
        (self._spool / "requests").write_text("")
        for verb, *words in (line.split("\t") for line in requests.splitlines()):
            getattr(self, f"_{verb}")(*words)
        (self._spool / "listing").write_text(_HEADER + "".join(job.row() for job in self.jobs.values()))

    def _submit(self, number, folder, options):
        name, array = re.search(r"--job-name=(\S+)", options)[1], re.search(r"--array=0-(\d+)", options)
        for native_id in [f"{number}_{n}" for n in range(int(array[1]) + 1)] if array else [number]:
            self.jobs[native_id] = SlurmJob(native_id, name, folder, held="--hold" in options)

    def _cancel(self, ids):
        for job in filter(None, map(self.jobs.get, ids.split())):
            if job.state == "RUNNING":
                os.killpg(job.process.pid, signal.SIGTERM)
                job.process.wait()
                job.state, job.code = "CANCELLED", "0:15"
            elif job.state == "PENDING":
                job.state = "CANCELLED"

    async def _schedule(self):
        while True:
            await asyncio.sleep(_SCHEDULING_INTERVAL)
            for job in self.jobs.values():
                if job.state == "PENDING" and not (job.held or self.full):
                    self._start(job)

    def _start(self, job):
        self._settle()
        number, _, task = job.id.partition("_")
        ids = {"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": task} if task else {}
        job.state = "RUNNING"
        with (self._spool / f"{job.id}.out").open("w") as output:
            job.process = subprocess.Popen(
                ["/bin/sh", self._spool / f"{number}.sh"],
                cwd=job.folder if Path(job.folder).is_dir() else "/",
                env=self._env | ids | {"SLURM_JOB_ID": job.id},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._await(job)

    def _await(self, job):
        while not (self._spool / f"{job.id}.waiting").exists():
            if (code := job.process.poll()) is not None:
                job.state, job.code = "FAILED" if code else "COMPLETED", f"{code}:0"
                return
            time.sleep(0.002)


class StubTransport(Transport):
    """Stands in for SSH to a `StubSlurm`."""

    def __init__(self, slurm, read_secret=None):
        self._slurm, self._read_secret = slurm, read_secret
        self.after_profile = f"PATH={slurm.path}"

    async def changed(self):
        if self._read_secret:
            await self._read_secret()
        return False

    async def run(self, command, stdin):
        await self.changed()
        self._slurm.sessions.append(clock.monotonic())
        submits = b"sbatch --parsable" in stdin
        self._slurm.at_once += submits
        self._slurm.most_at_once = max(self._slurm.most_at_once, self._slurm.at_once)
        try:
            await asyncio.sleep(0.05 + (self._slurm.submit_time if submits else 0))
        except asyncio.CancelledError:
            self._slurm.sessions_cut_off += submits
            raise
        finally:
            self._slurm.at_once -= submits
        if not self._slurm.reachable:
            raise BackendError(NotReadyReason.UNREACHABLE, "Connection refused")
        return self._slurm.sh(command, stdin)

    async def can_idle(self):
        """A shell that waited for hints would stop the clock, so the waiting is done here."""
        while self._slurm.reachable and not self._slurm.has_hints():
            await asyncio.sleep(0.3)
        return False
