import contextlib

from tests.targets.base import Target


class SimulatedTarget(Target):
    type = "simulated"

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers):
        yield cls()

    def waiting_jobs(self, namespace, count, **spec):
        self.backend(namespace, "slow", simulated={"queueTime": "1h"})
        return [self.job(namespace, backend="slow", **spec) for _ in range(count)]

    def is_live(self, job_status):
        return job_status["nativeState"] in ("Queued", "Running")


TARGET = SimulatedTarget
