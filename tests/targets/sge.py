import contextlib

from tests.harness.login import Login
from tests.servers.namespace import LoginNode
from tests.servers.sge import Cell
from tests.targets.base import SiteTarget


class GridEngineTarget(SiteTarget):
    type = "sge"
    submit_command = "qsub"
    listing = "^qstat -xml"
    row_change = r"s/(<\/?)state>/\1job_state>/g"
    held = {"nativeArgs": ["-h"]}
    refused = ({"queue": "nowhere"}, "unknown queue")
    commands = ("qsub", "qstat", "qacct", "qdel", "qconf", "qhost")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers):
        with Cell(servers.directory) as cell, LoginNode(cell) as sshd:
            target = cls(Login.of(sshd))
            target.cell, target.sshd, target.scheduler = cell, sshd, cell.daemons["qmaster"]
            yield target

    def is_live(self, job_status):
        return f"<JB_job_number>{job_status['nativeId']}<" in self.login.sh("qstat -xml")

    def cancel(self, job_status):
        self.login.sh(f"qdel {job_status['nativeId']}")

    def release(self, job_status):
        self.login.sh(f"qrls {job_status['nativeId']}")


TARGET = GridEngineTarget
