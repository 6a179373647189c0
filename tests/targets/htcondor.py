import contextlib

from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.servers.htcondor import Pool
from tests.targets.base import SiteTarget


class HTCondorTarget(SiteTarget):
    type = "htcondor"
    submit_command = "condor_submit"
    listing = "^condor_q"
    row_change = r's/"JobStatus"/"Status"/'
    held = {"nativeArgs": ["hold = true"]}
    refused = ({"nativeArgs": ["rank = 1 +"]}, "Parse error in expression")
    commands = ("condor_submit", "condor_q", "condor_history", "condor_rm", "condor_status", "condor_version")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers, version=None):
        with Pool(servers.directory, version) as pool, Sshd(servers.directory, env=pool.env) as sshd:
            target = cls(Login.of(sshd))
            target.scheduler = pool
            yield target

    def is_live(self, job_status):
        return self.login.sh(f"condor_q {job_status['nativeId']} -af JobStatus").strip() not in ("", "4")

    def cancel(self, job_status):
        self.login.sh(f"condor_rm {job_status['nativeId']}")

    def release(self, job_status):
        self.login.sh(f"condor_release {job_status['nativeId']}")


TARGET = HTCondorTarget
