import contextlib

from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.targets.base import SiteTarget


class ShellTarget(SiteTarget):
    type = "shell"
    settings = {"shell": {"cpu": 16}}
    submit_command = "flock"
    commands = ("flock",)
    listing = " list $"
    row_change = r"/jf/s/ ([A-Z_]+) / state=\1 /"
    refused = ({"resources": {"cpu": 100_000}}, "the host offers")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers):
        with Sshd(servers.directory) as sshd:
            target = cls(Login.of(sshd))
            target.sshd = sshd
            yield target

    def waiting_jobs(self, namespace, count, **spec):
        whole_host = {"cpu": self.settings["shell"]["cpu"]}
        if not any(status.get("phase") == "Running" for status in namespace.statuses()):
            self.job(namespace, command=["sleep", "600"], resources=whole_host).shows(phase="Running")
        return [self.job(namespace, **spec) for _ in range(count)]

    def spool(self, job_status):
        root = (job_status.get("attempt") or job_status["array"])["placement"]["folder"].rsplit("/", 3)[0]
        return f"'{root}'/hosts/$(uname -n)"

    def is_live(self, job_status):
        state = self.login.sh(f"cat {self.spool(job_status)}/jobs/{job_status['nativeId']}").split()[2]
        return state in ("QUEUED", "RUNNING")

    def cancel(self, job_status):
        self.login.sh(
            f"cd {self.spool(job_status)} && flock -o lock sh host.sh cancel {job_status['nativeId']}"
        )


TARGET = ShellTarget
