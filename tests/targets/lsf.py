import contextlib

from tests.fakes.lsf import FakeLsf
from tests.harness.login import Login
from tests.targets.base import SiteTarget


class LsfTarget(SiteTarget):
    type = "lsf"
    submit_command = "bsub"
    listing = "^bjobs"
    row_change = r's/"STAT"/"STATE"/; s/Status </State </'
    held = {"nativeArgs": ["-H"]}
    refused = ({"queue": "nowhere"}, "No such queue")
    commands = ("bsub", "bjobs", "bhist", "bacct", "bkill", "bhosts", "bparams", "lsid")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers):
        with FakeLsf.behind_ssh(servers.directory) as (fake, sshd):
            target = cls(Login.of(sshd))
            target.sshd, target.scheduler = sshd, fake
            yield target

    def is_live(self, job_status):
        rows = [line.split() for line in self.login.sh("bjobs -w", check=False).splitlines()]
        return any(row[:1] == [job_status["nativeId"]] for row in rows)

    def cancel(self, job_status):
        self.login.sh(f"bkill {job_status['nativeId']}")

    def release(self, job_status):
        self.login.sh(f"bresume {job_status['nativeId']}")


TARGET = LsfTarget
