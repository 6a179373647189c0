import contextlib
import re
from shlex import quote

from tests.harness.login import Login
from tests.targets.base import SiteTarget


class PbsFamilyTarget(SiteTarget):
    submit_command = "qsub"
    listing = "^qstat -f .*-u"
    row_change = r"s/job_state =/status =/"
    held = {"nativeArgs": ["-h"]}
    refused = ({"queue": "nowhere"}, "Unknown queue")
    fake = None

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers, fake=None):
        with (fake or cls.fake).behind_ssh(servers.directory) as (scheduler, sshd):
            target = cls(Login.of(sshd))
            target.sshd, target.scheduler = sshd, scheduler
            yield target

    def is_live(self, job_status):
        records = self.login.sh("qstat -f -t").split("Job Id: ")
        own = [record for record in records if record.startswith(f"{job_status['nativeId']}\n")]
        return any(not re.search("job_state = [CFX]", record) for record in own)

    def cancel(self, job_status):
        self.login.sh(f"qdel {quote(job_status['nativeId'])}")

    def release(self, job_status):
        self.login.sh(f"qrls {quote(job_status['nativeId'])}")
