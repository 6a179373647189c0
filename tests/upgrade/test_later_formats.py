"""After a rollback, the operator meets what a later one has written."""

from jobferry.api.formats import FORMAT
from jobferry.sandbox.node import IMAGE
from tests.harness.cli import Cli
from tests.harness.cluster import GROUP
from tests.harness.waiting import eventually


def set_status(job, **fields):
    where = (*GROUP, job.namespace.name, "batchjobs", job.name)
    return job.namespace.cluster.custom.patch_namespaced_custom_object_status(*where, {"status": fields})


def test_a_later_status_is_left_alone_with_its_pod_until_it_is_understood(cluster, namespace, operator, pods):
    job = namespace.job({"image": IMAGE, "command": ["true"], "pod": {"nodeSelector": {"no": "node"}}})
    waiting = job.shows(reason="Unschedulable", formatVersion=FORMAT)
    # As if that format kept the attempt elsewhere. Read as this format, the job has never been submitted.
    set_status(job, formatVersion=FORMAT + 1, attempt=None, nativeId=None)
    job.patch({"runId": "again"})
    later = job.get()
    (event,) = eventually(lambda: [event for event in job.events() if event.reason == "LaterFormat"])
    assert f"has format {FORMAT + 1}" in event.message
    refusal = Cli(cluster.control_plane.kubeconfig).refusal("wait", job.name, "-n", namespace.name)
    assert f"has format {FORMAT + 1}" in refusal

    operator.start()
    assert namespace.job({"image": IMAGE, "command": ["true"]}).outcome() == ("Completed", 0)
    assert job.get() == later
    (pod,) = pods.pods(waiting)
    assert (pod.metadata.finalizers, pod.metadata.deletion_timestamp) == (["jobferry.dev/finalizer"], None)
    set_status(job, **waiting)
    job.delete()
    job.gone()
