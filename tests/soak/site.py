"""A real scheduler behind a real sshd, with the means to disturb both and the shared folder."""

import contextlib
import os
import re
import time
from pathlib import Path

from jobferry.sandbox import commands
from jobferry.sandbox.directories import make_directory, write_file
from tests.harness.relay import Relay
from tests.soak.faults import ON_SITE
from tests.targets.sge import GridEngineTarget
from tests.targets.slurm import SlurmTarget

# Slurm forgets a job at its next purge, and its ids wrap round.
SLURM_CONF = """\
MessageTimeout=10
MinJobAge=2
MaxJobId=400
MaxJobCount=399
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=node2 PriorityTier=9
"""
_WRAPPER = """\
#!/bin/sh
here={folder} real={real}
[ ! -e $here/{name}.fault ] || eval "$(cat $here/{name}.fault 2>/dev/null)"
exec "$real" "$@"
"""


class Site(contextlib.ExitStack):
    name = timeout_words = empty_listing = listing = history = None
    queues, has_folders = [None], True
    has_files = False
    """Its jobs can reach the store on the host's loopback."""
    faults, folder_size = ON_SITE, "size=2g"

    def __init__(self, servers):
        super().__init__()
        self._servers = servers

    def __enter__(self):
        self.folder = make_directory(self._servers.directory / f"{self.name}-faults")
        self.folder.chmod(0o777)
        # The servers copy the mounts as they are at their start.
        self.disk = make_directory(self._servers.directory / f"{self.name}-disk")
        commands.output(["mount", "-t", "tmpfs", "-o", self.folder_size, "tmpfs", self.disk])
        self.callback(commands.output, ["umount", "--lazy", self.disk])
        self.work_root, self.scratch = self.disk / "work", make_directory(self.disk / "tmp", 0o1777)
        self.target = self.enter_context(self._start())
        self.relay = self.enter_context(Relay(self.target.login.ssh["port"]))
        # This folder is first on the PATH of sessions and of jobs.
        first = Path(self.target.sshd_path.partition(":")[0])
        assert first.is_relative_to(self._servers.directory)
        for name in ("date", "head"):
            self._wrap(first, name, f"/usr/bin/{name}")
        for name in self.target.commands:
            self._wrap(self.folder, name, self.target.login.sh(f"command -v {name}").strip())
        return self

    def tidy(self):
        """What an admin does about the scheduler's own faults."""

    def ended_by_itself(self):
        """The names of jobs that the scheduler's own records say it ended, with no user's word."""
        return []

    def backend(self, namespace, name=None, **spec):
        return namespace.backend(self.spec(namespace) | spec, name or self.name)

    def spec(self, namespace):
        """That of a backend whose Secret is in this namespace."""
        login = self.target.login
        known = re.sub(r":\d+ ", f":{self.relay.port} ", login.ssh["knownHosts"])
        namespace.secret(self.name, {"ssh-privatekey": login.private_key})
        ssh = {**login.ssh, "port": self.relay.port, "knownHosts": known, "secretName": self.name}
        return {
            "type": self.name,
            "ssh": ssh,
            "setup": f"PATH={self.folder}:$PATH\n{self._servers.curl_setup()} TMPDIR={self.scratch}",
            "workRoot": str(self.work_root),
        }

    @contextlib.contextmanager
    def injected(self, names, lines):
        """Shell lines that run before these commands. They see $real and $here, and may call `hit`."""
        hits = self.folder / "hits"
        hits.unlink(missing_ok=True)
        for name in names:
            write_file(self.folder / "new", f"hit() {{ echo >>$here/hits; }}\n{lines}")
            os.replace(self.folder / "new", self.folder / f"{name}.fault")
        try:
            yield hits.exists
        finally:
            for name in names:
                (self.folder / f"{name}.fault").unlink(missing_ok=True)

    def _wrap(self, folder, name, real):
        write_file(folder / name, _WRAPPER.format(folder=self.folder, name=name, real=real), 0o755)


class SlurmSite(Site):
    name = "slurm"
    queues, has_files = ["main", "spare"], True
    listing, history = "squeue", "sacct"
    timeout_words = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    empty_listing = "JOBID|NAME|STATE|EXIT_CODE|NODELIST|REASON|"

    @contextlib.contextmanager
    def _start(self):
        with SlurmTarget.start(self._servers, accounting=True, extra_conf=SLURM_CONF) as target:
            self.run, self.daemon = target.slurm.run, target.slurm.daemon
            target.sshd_path = target.slurm.env["PATH"]
            yield target

    def queue(self):
        return self.run("squeue", "-h", "-o", "%i %j %T %r").stdout.splitlines()

    def running(self):
        return self.run("squeue", "-h", "-r", "-t", "running", "-o", "%i %j %N").stdout.splitlines()

    def tidy(self):
        """Slurm drains a node that is too busy to kill a job in time."""
        for node in set(self.run("sinfo", "-hN", "-t", "drain", "-o", "%N").stdout.split()):
            self.run("scontrol", "update", f"nodename={node}", "state=resume")

    def ended_by_itself(self):
        """Slurm gives up a job whose launch meets a restart of the controller, or takes too long."""
        said = self.run("sacct", "-aXDnP", "-S", "now-1days", "-o", "JobName,State").stdout
        rows = (line.split("|") for line in said.splitlines())
        return [name for name, state in rows if state in ("NODE_FAIL", "CANCELLED by 0")]

    @contextlib.contextmanager
    def accounting_down(self):
        self.daemon("slurmdbd").stop()
        yield
        self.daemon("slurmdbd").start()

    @contextlib.contextmanager
    def node_dead(self):
        self.daemon("slurmd-node2").kill()
        self.run("scontrol", "update", "nodename=node2", "state=down", "reason=dead")
        yield
        self.daemon("slurmd-node2").start()
        self.run("scontrol", "update", "nodename=node2", "state=resume")

    def requeue(self, number):
        self.run("scontrol", "update", f"jobid={number}", "requeue=1")
        done = self.run("scontrol", "requeue", number).returncode == 0
        # It would wait two minutes for its old credential to expire.
        time.sleep(3)
        self.run("scontrol", "update", f"jobid={number}", "starttime=now")
        return done


class GridEngineSite(Site):
    name = "sge"
    listing, history = "qstat", "qacct"
    _in_transit = frozenset()
    timeout_words = "Unable to run job: failed receiving gdi request response"
    empty_listing = "<?xml version='1.0'?><job_info><queue_info></queue_info><job_info></job_info></job_info>"

    @contextlib.contextmanager
    def _start(self):
        with GridEngineTarget.start(self._servers) as target:
            self.run, self._cell = target.cell.run, target.cell
            target.sshd_path = target.cell.env["PATH"]
            yield target

    def queue(self):
        return self.run("qstat", "-u", "*").stdout.splitlines()[2:]

    def running(self):
        said = self.run("qstat", "-u", "*", "-s", "r", "-xml").stdout
        found = re.findall(r"<JB_job_number>(\d+)<.*?<JB_name>(.*?)<", said, re.DOTALL)
        return [f"{number} {name} localhost" for number, name in found]

    @contextlib.contextmanager
    def accounting_down(self):
        with self.injected(["qacct"], "echo 'error: cannot read accounting: Stale file handle' >&2; exit 1"):
            yield

    @contextlib.contextmanager
    def node_dead(self):
        self._cell.daemons["execd"].kill()
        yield
        self._cell.daemons["execd"].start()

    def tidy(self):
        """A job that was on its way to a node that died stays in the state t, or has closed its queue."""
        self.run("qmod", "-cq", "*")
        before, self._in_transit = self._in_transit, {line for line in self.queue() if line.split()[4] == "t"}
        for words in map(str.split, before & self._in_transit):
            self.run("qmod", "-f", "-rj", ".".join([words[0], *words[9:]]))

    def requeue(self, number):
        return self.run("qmod", "-f", "-rj", number).returncode == 0
