import contextlib

from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.servers.slurm import SlurmRelease
from tests.targets.base import SiteTarget


class SlurmTarget(SiteTarget):
    type = "slurm"
    submit_command = "sbatch"
    listing = "^squeue"
    row_change = r"/jf/s/[|]([A-Z_]+)/|state=\1/"
    refused = ({"queue": "nowhere"}, "Invalid partition name specified")
    commands = ("sbatch", "squeue", "sacct", "scancel", "sinfo")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers, **options):
        # A short timeout makes a stalled controller fail a command in seconds.
        if "MessageTimeout" not in (extra := options.get("extra_conf", "")):
            options["extra_conf"] = f"MessageTimeout=3\n{extra}"
        with SlurmRelease(servers.directory, **options) as slurm, cls.on(slurm) as target:
            yield target

    @classmethod
    @contextlib.contextmanager
    def on(cls, slurm):
        with Sshd(slurm.sandbox_directory, env=slurm.env) as sshd:
            target = cls(Login.of(sshd))
            target.slurm, target.sshd, target.scheduler = slurm, sshd, slurm.daemon("slurmctld")
            yield target

    def is_live(self, job_status):
        return job_status["nativeId"] in self.login.sh("squeue --me -h -o %i").split()

    def cancel(self, job_status):
        self.login.sh(f"scancel {job_status['nativeId']}")

    def release(self, job_status):
        self.login.sh(f"scontrol release {job_status['nativeId']}")

    def admin(self, *argv):
        done = self.slurm.run(*argv)
        assert done.returncode == 0, done.stderr
        return done.stdout


TARGET = SlurmTarget
