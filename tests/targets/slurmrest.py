import contextlib
import http.client
from shlex import quote

from tests.harness.front import Tunnel
from tests.servers.slurm import SlurmWithRest
from tests.targets.service import ServiceTarget


class SlurmRestTarget(ServiceTarget):
    type = "slurmrest"
    submission, admission, listing = "job/submit", r"POST .*/job/\d+", "GET /slurm/.*/jobs"
    row_change = rb'"job_state":', rb'"job_state": 5, "was":'
    refused = ({"queue": "nowhere"}, "Invalid partition name specified")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers, extra_conf="MessageTimeout=3", **options):
        with (
            SlurmWithRest(servers.directory, extra_conf=extra_conf, **options) as slurm,
            cls.on(servers, slurm) as target,
        ):
            yield target

    @classmethod
    @contextlib.contextmanager
    def on(cls, servers, slurm):
        target = cls()
        target.servers, target.slurm, target.scheduler = servers, slurm, slurm.daemon("slurmctld")
        with Tunnel(servers.directory, target.connect) as target.front:
            yield target

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.slurm.port, timeout=90)

    def settings(self, front):
        front = front or self.front
        return {"url": front.url, "caBundle": front.ca_bundle, "user": self.slurm.account.user}

    def credentials(self):
        return {"token": self.slurm.token()}

    def backend(self, namespace, name="site", front=None, setup="", **spec):
        """The sandbox's scontrol is on no usual PATH."""
        exports = " ".join(f"{name}={quote(value)}" for name, value in self.slurm.env.items())
        return super().backend(namespace, name, front, setup=f"export {exports}\n{setup}", **spec)

    def hide(self, job_status, answer):
        answer.body = answer.body.replace(job_status["attempt"]["token"].encode(), b"someone-elses0")
        return answer

    def files(self, job_status, pattern):
        folder = (job_status.get("array") or job_status["attempt"])["placement"]["folder"]
        return list(self.slurm.account.home.glob(f"{folder.removeprefix('~/')}/{pattern}"))

    def is_live(self, job_status):
        return job_status["nativeId"] in self.slurm.run("squeue", "-h", "-o", "%i").stdout.split()

    def cancel(self, job_status):
        self.slurm.run("scancel", job_status["nativeId"])

    def release(self, job_status):
        self.slurm.run("scontrol", "release", job_status["nativeId"])


TARGET = SlurmRestTarget
