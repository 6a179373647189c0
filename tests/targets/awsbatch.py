import contextlib

from tests.harness.operator import AWS_AUTHORITIES
from tests.servers.moto import KEYS, QUEUE, REGION, Moto
from tests.targets.service import ServiceTarget


class AwsBatchTarget(ServiceTarget):
    type = "awsbatch"
    job_fields = {"image": "localhost/never-pulled", "queue": QUEUE}
    submission = "/v1/submitjob"
    refused = ({"queue": "nowhere"}, "nowhere does not exist")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers):
        with Moto(servers.directory) as moto:
            target = cls()
            target.servers, target.moto = servers, moto
            target.front = target.new_front()
            yield target

    def new_front(self):
        front = super().new_front()
        with (self.servers.directory / AWS_AUTHORITIES).open("a") as trusted:
            trusted.write(front.ca_bundle)
        return front

    def connect(self):
        return self.moto.connect()

    def settings(self, front):
        return {"region": REGION, "endpoint": (front or self.front).url}

    def credentials(self):
        return KEYS


TARGET = AwsBatchTarget
