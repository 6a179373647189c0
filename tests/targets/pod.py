import contextlib
import itertools
import re

from jobferry.sandbox.node import IMAGE
from tests.harness import crash
from tests.harness.waiting import eventually
from tests.targets.base import Target


class PodTarget(Target):
    type = "pod"
    job_fields = {"image": IMAGE}
    refused = ({"pod": {"labels": {"not a label": "x"}}}, "Invalid value")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers):
        target = cls()
        target.cluster, target.node = servers.cluster(), servers.node()
        yield target

    def waiting_jobs(self, namespace, count, **spec):
        return [self.job(namespace, pod={"nodeSelector": {"no": "node"}}, **spec) for _ in range(count)]

    def rig(self, namespace, operator, **spec):
        return PodRig(self, namespace, operator, **spec)

    def gate(self):
        """A pod shares no folder with the tests, so it does not wait."""
        return "true", lambda: None

    def pods(self, job_status):
        selector = f"jobferry.dev/token={job_status['attempt']['token']}"
        return self.cluster.core.list_pod_for_all_namespaces(label_selector=selector).items

    def output(self, job):
        return self._log(job.status["nativeId"], job.namespace.name)

    def outputs(self, job):
        selector = f"jobferry.dev/job-uid={job.get()['metadata']['uid']}"
        pods = self.cluster.core.list_namespaced_pod(job.namespace.name, label_selector=selector).items
        started = [pod for pod in pods if pod.status.phase != "Pending"]
        logs = (self._log(pod.metadata.name, job.namespace.name) for pod in started)
        return sorted(line for log in logs for line in log.splitlines())

    def _log(self, pod, namespace):
        return self.cluster.core.read_namespaced_pod_log(pod, namespace, _preload_content=False).data.decode()

    def is_live(self, job_status):
        return any(pod.status.phase in ("Pending", "Running") for pod in self.pods(job_status))

    def cancel(self, job_status):
        (pod,) = self.pods(job_status)
        self.cluster.core.delete_namespaced_pod(pod.metadata.name, pod.metadata.namespace)


class PodRig:
    def __init__(self, target, namespace, operator, **spec):
        self._target, self._namespace, self._operator = target, namespace, operator
        self.backend = target.backend(namespace, **spec)
        self.backend.shows("Ready")

    @contextlib.contextmanager
    def outage(self):
        scheduler = self._target.node.daemons["kube-scheduler"]
        scheduler.pause()
        try:
            yield
        finally:
            scheduler.resume()

    def forget(self, job_status):
        self._operator.kill()
        name = job_status["nativeId"]
        self._namespace.kubectl("patch", "pod", name, "--patch", '{"metadata": {"finalizers": null}}')
        self._namespace.kubectl("delete", "pod", name, "--force")
        self._operator.start()

    def with_lost_answer(self, create):
        self._operator.start(program=crash.program("after-pod", self._namespace.name))
        job = create()
        eventually(lambda: not self._operator.running)
        self._operator.start()
        return job

    def submissions(self):
        return len(self._target.cluster.core.list_namespaced_pod(self._namespace.name).items)

    def calls_per_poll(self):
        """The fewest reads of pods in any of the next few polls."""

        def reads():
            pattern = r'^apiserver_request_total\{.*resource="pods".*verb="(?:GET|LIST)".* (\d+)$'
            metrics = self._target.cluster.kubectl("get", "--raw", "/metrics")
            self._operator.await_polls(self._namespace, 1)
            return sum(map(int, re.findall(pattern, metrics, re.MULTILINE)))

        return min(after - before for before, after in itertools.pairwise(reads() for _ in range(5)))


TARGET = PodTarget
