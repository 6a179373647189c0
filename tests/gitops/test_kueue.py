"""Our pods under Kueue's gate and finalizer, with a real kubelet."""

import asyncio

import pytest

from jobferry.api import names
from jobferry.api.backend import BackendSpec, BatchBackend
from jobferry.api.meta import Metadata
from jobferry.api.token import Token
from jobferry.backends.contract import BackendContext, Handle
from jobferry.backends.pod import manifest
from jobferry.backends.pod.backend import Pods
from jobferry.kube.cache import Cache
from jobferry.kube.client import PODS, Api
from jobferry.metrics import Meter
from jobferry.sandbox.node import IMAGE
from tests.fakes.kueue import FINALIZER, GATE, QUEUE_LABEL, Kueue
from tests.gitops.examples import example
from tests.harness.waiting import eventually

EXAMPLE = example("kueue/job.yaml")


@pytest.fixture
def kueue(namespace, pods):
    with Kueue(namespace) as started:
        yield started


def queued(namespace, labels=None, **spec):
    spec = {**EXAMPLE["spec"], "image": IMAGE, **spec}
    return namespace.job(spec, labels=EXAMPLE["metadata"]["labels"] | (labels or {}))


def all_pods(namespace):
    return namespace.cluster.core.list_namespaced_pod(namespace.name).items


def gates(pod):
    return [gate.name for gate in pod.spec.scheduling_gates or []]


def held_by_kueue(namespace, count=1):
    """The pods, once Kueue's gate is their only one."""

    def held():
        found = [pod for pod in all_pods(namespace) if gates(pod) == [GATE]]
        return len(found) == count and found

    return eventually(held, what=lambda: all_pods(namespace))


def test_a_job_waits_for_kueue_and_each_lets_go_only_of_its_own(namespace, kueue, pods):
    job = queued(namespace, {"kueue.x-k8s.io/priority-class": "low", "app.kubernetes.io/instance": "lab"})
    (pod,) = held_by_kueue(namespace)
    labels = pod.metadata.labels
    assert (labels[QUEUE_LABEL], labels["kueue.x-k8s.io/priority-class"]) == ("lab", "low")
    assert "app.kubernetes.io/instance" not in labels
    assert pod.metadata.finalizers == [names.FINALIZER, FINALIZER]
    assert "Kueue has not admitted it from queue lab" in job.shows(phase="Queued", reason="Queued")["message"]

    kueue.admit(pod.metadata.name)
    assert job.outcome() == ("Completed", 0)
    assert pods.output(job) == "Admitted\n"
    eventually(lambda: all_pods(namespace)[0].metadata.finalizers == [FINALIZER])
    kueue.release(pod.metadata.name)


def test_a_preempted_job_says_so_and_its_retry_queues_again(namespace, kueue, pods):
    script = "trap 'exit 0' TERM\necho armed\nsleep 600 & wait"
    job = queued(
        namespace,
        command=None,
        script=script,
        retry=[{"reasons": ["Preempted"], "limit": 1, "backoff": "1s"}],
    )
    first = held_by_kueue(namespace)[0].metadata.name
    kueue.admit(first)
    job.until(lambda status: status["phase"] == "Running" and pods.output(job))
    kueue.stop(first, "WorkloadEvictedDueToPreempted", "Preempted to accommodate a workload")

    second = held_by_kueue(namespace)[0].metadata.name
    (past,) = job.shows(nativeId=second, reason="Queued")["attempts"]
    assert (past["nativeId"], past["reason"]) == (first, "Preempted")
    kueue.stop(second, "WorkloadDeleted", "Workload is deleted")
    assert job.outcome() == ("Cancelled", 255)
    assert "Kueue stopped it, WorkloadDeleted: Workload is deleted" in job.status["message"]
    eventually(lambda: not all_pods(namespace))


def test_an_edit_moves_a_waiting_job_to_another_queue_and_can_bound_its_wait(namespace, kueue):
    job = queued(namespace)
    job.shows(reason="Queued")
    job.patch({"pod": {"labels": {QUEUE_LABEL: "other"}}})
    job.until(lambda status: "from queue other" in status["message"])
    job.patch({"queueTimeout": "1s"})
    assert job.outcome() == ("QueueTimeout", 255)
    for pod in all_pods(namespace):
        kueue.release(pod.metadata.name)
    eventually(lambda: not all_pods(namespace))


def test_an_array_queues_each_task_and_leaves_the_queue_when_it_is_deleted(namespace, kueue):
    job = queued(namespace, array={"count": 2}, pod={"labels": {QUEUE_LABEL: "other"}})
    held = held_by_kueue(namespace, 2)
    job.until(lambda status: "Kueue has not admitted it from queue other" in status["message"])
    job.delete()
    job.gone()
    eventually(lambda: [pod.metadata.finalizers for pod in all_pods(namespace)] == [[FINALIZER]] * 2)
    for pod in held:
        kueue.release(pod.metadata.name)
    eventually(lambda: not all_pods(namespace))


def test_our_gate_lifts_though_kueue_has_lifted_its_own_since_the_pod_was_read(namespace, kueue, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(namespace.cluster.control_plane.kubeconfig))
    name = manifest.pod_name("race", "token")
    container = {"name": "main", "image": IMAGE, "command": ["true"]}
    spec = {"schedulingGates": [manifest.GATE], "nodeSelector": {"no": "node"}, "containers": [container]}

    async def race():
        api, cache = await Api.connect(), Cache(PODS)
        site = BatchBackend(metadata=Metadata(name="pod"), spec=BackendSpec(type="pod"))
        backend = Pods(site, BackendContext(api=api, pods=cache, read_secret=None, meter=Meter("pod", "")))
        body = {"metadata": {"name": name, "labels": {QUEUE_LABEL: "lab"}}, "spec": spec}
        cache.put(pod := await api.create(PODS.path(namespace.name), body))
        kueue.admit(name)
        uid = pod["metadata"]["uid"]
        await backend.admit(
            [Handle(token=Token("token"), namespace=namespace.name, name="race", instance=uid)]
        )
        await api.close()

    asyncio.run(race())
    assert [gates(pod) for pod in all_pods(namespace)] == [[]]
    kueue.stop(name, "WorkloadDeleted", "Workload is deleted")
