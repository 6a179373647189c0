"""The promises, for the pods of a virtual node."""

import asyncio

import pytest

from jobferry.server.http import HttpError
from jobferry.virtual_nodes.logs import TICK, LogStream, Wanted
from tests.harness.pods import ending
from tests.rig.virtual_node import Node, WithPods

RAN = "echo $HOSTNAME >>~/ledger"
OF_A_JOB = {"ownerReferences": [{"kind": "Job", "name": "j", "uid": "1", "controller": True}]}


@pytest.fixture
def operator(world):
    return world.operator(make=WithPods)


@pytest.fixture
def node(namespace, slurm):
    return Node(namespace, slurm)


def stream(operator, name, **wanted):
    pods = operator.controller.node

    def latest():
        job = pods.job_of(pods.find(("lab", name)))
        return job, not job.status.finished

    async def read():
        pieces = await LogStream(operator.controller.files, Wanted(**wanted), latest).open()
        return b"".join([piece async for piece in pieces])

    return read()


@pytest.mark.parametrize("step", ["hold", "tick", "container", "resume", "attempt", "result", "ending"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_crash_neither_loses_nor_doubles_a_pod(world, operator, node, slurm, when, step):
    operator.start(dying=f"{when}-{step}")
    name = node.pod(f"{RAN}; printf bye >termination-log; exit 3")
    world.wait(lambda: not operator.running)
    operator.start()
    pod = node.ended(name)
    assert (ending(pod), slurm.ledger()) == (("Failed", "Error", 3), [name])
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"] == "bye"
    node.delete(name)
    world.wait(lambda: not (node.get(name) or node.namespace.statuses()))


def test_two_operators_start_each_pod_once(world, node, slurm):
    world.operator(make=WithPods)
    names = [node.pod(RAN) for _ in range(5)]
    assert {ending(node.ended(name)) for name in names} == {("Succeeded", "Completed", 0)}
    assert sorted(slurm.ledger()) == names


def test_a_queued_pod_is_pending_with_the_schedulers_reason(world, node, slurm):
    slurm.full = True
    name = node.pod("true")
    world.sleep(120)
    status = node.get(name)["status"]
    assert (status["phase"], status["reason"], "Priority" in status["message"]) == ("Pending", "Queued", True)


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_job_that_is_deleted_is_never_made_again(world, operator, node, namespace, slurm, is_seen):
    name = node.pod(f"{RAN}; gate")
    node.shows(name, "Running")
    job = node.job_of(name)
    namespace.call("delete", "batchjobs", job)
    if not is_seen:
        operator.kill()
        namespace.call("patch", "batchjobs", job, {"metadata": {"finalizers": None}})
        operator.start()
    assert ending(node.ended(name))[:2] == ("Failed", "Cancelled" if is_seen else "Lost")
    world.sleep(60)
    assert (slurm.ledger(), namespace.statuses()) == ([name], [])


def test_a_replacement_waits_until_the_deleted_pods_job_has_ended(world, node, slurm):
    first = node.pod(f"{RAN}; gate", metadata=OF_A_JOB)
    node.shows(first, "Running")
    slurm.inject("scancel", "exit 0")
    node.delete(first)
    second = node.pod(RAN, metadata=OF_A_JOB)
    world.sleep(300)
    assert (node.get(first)["status"]["phase"], slurm.ledger()) == ("Running", [first])
    assert f"replaces pod {first}" in node.get(second)["status"]["message"]
    slurm.inject("scancel", "")
    assert (ending(node.ended(second))[0], node.get(first)) == ("Succeeded", None)


def test_an_outage_of_the_site_ends_and_cancels_nothing(world, node, slurm):
    name = node.pod("gate; exit 4")
    node.shows(name, "Running")
    slurm.reachable = False
    slurm.open_gate()
    world.sleep(3600)
    assert node.get(name)["status"]["phase"] == "Running"
    slurm.reachable = True
    assert (ending(node.ended(name)), slurm.calls("scancel")) == (("Failed", "Error", 4), [])


def test_a_pod_waits_for_its_secret_and_a_token_never_goes_to_the_site(world, node, namespace, slurm):
    def reading(secret):
        return {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": secret, "key": "key"}}}]}

    token = {"type": "kubernetes.io/service-account-token", "data": {"key": "eA=="}}
    namespace.create("secrets", {"metadata": {"name": "token"}, **token})
    patient, refused = node.pod("echo $KEY >>~/ledger", reading("late")), node.pod(RAN, reading("token"))
    assert "never goes to a site" in node.ended(refused)["status"]["message"]
    assert node.shows(patient, "Pending")["status"]["reason"] == "MissingReference"
    namespace.secret("late", {"key": "here"})
    assert (ending(node.ended(patient))[0], slurm.ledger()) == ("Succeeded", ["here"])


def test_a_pod_runs_under_its_namespaces_account(world, namespace, slurm):
    ssh = slurm.spec["ssh"] | {"user": None, "credentials": "PerNamespace"}
    own = world.slurm("team@hpc")
    namespace.secret("key", {"username": "team", "ssh-privatekey": "key"})
    node = Node(namespace, slurm, ssh=ssh)
    name = node.pod(RAN)
    assert (ending(node.ended(name))[0], own.ledger(), slurm.jobs) == ("Succeeded", [name], {})


def test_a_hundred_followers_share_the_sessions(world, operator, node, slurm):
    names = [node.pod("echo $HOSTNAME; gate; echo end") for _ in range(4)]
    for name in names:
        node.shows(name, "Running")
    followers = [world.timeline.create_task(stream(operator, name, follow=True)) for name in names * 25]
    world.sleep(5)
    before = len(slurm.sessions)
    world.sleep(10 * TICK)
    assert len(slurm.sessions) - before <= 13
    slurm.reachable = False
    world.sleep(3 * TICK)
    slurm.reachable = True
    slurm.open_gate()
    logs = world.timeline.run_until_complete(asyncio.gather(*followers))
    assert logs == [f"{name}\nend\n".encode() for name in names * 25]


def test_tail_and_limit_cut_a_long_log_where_a_kubelet_would(world, operator, node, slurm):
    name = node.pod("seq 30000")
    node.ended(name)
    lines = [b"%d\n" % number for number in range(1, 30001)]
    for tail in (0, 1, 2731, 29999, 30000, 99999):
        expected = b"".join(lines[max(0, len(lines) - tail) :])
        assert world.timeline.run_until_complete(stream(operator, name, tail=tail)) == expected
    assert world.timeline.run_until_complete(stream(operator, name, tail=2, limit=7)) == b"29999\n3"
    assert world.timeline.run_until_complete(stream(operator, name, since=2**32)) == b""
    slurm.reachable = False
    with pytest.raises(HttpError, match="Connection refused"):
        world.timeline.run_until_complete(stream(operator, name))


@pytest.mark.parametrize("edit", [None, {"namespaceSelector": {"matchLabels": {"team": "other"}}}])
def test_a_waiting_pod_fails_once_its_backend_is_closed_to_it(world, namespace, slurm, edit):
    node = Node(namespace, slurm, maxJobs=1)
    first = node.pod(f"{RAN}; gate")
    node.shows(first, "Running")
    second = node.pod(RAN)
    world.sleep(60)
    node.backend.patch(edit) if edit else node.backend.delete()
    world.sleep(60)
    slurm.open_gate()
    assert [ending(node.ended(name))[:2] for name in (first, second)] == [
        ("Succeeded", "Completed"),
        ("Failed", "Rejected"),
    ]
    assert slurm.ledger() == [first]


def test_a_restored_pod_waits_until_its_label_is_removed(world, node, namespace, slurm):
    name = node.pod(RAN, metadata={"labels": {"velero.io/restore-name": "r"}})
    world.sleep(120)
    assert (node.get(name)["status"]["reason"], slurm.ledger()) == ("Held", [])
    namespace.call("patch", "pods", name, {"metadata": {"labels": {"velero.io/restore-name": None}}})
    assert (ending(node.ended(name))[0], slurm.ledger()) == ("Succeeded", [name])


def test_owners_and_labels_may_go_while_a_pod_is_replaced(world, node, namespace, slurm):
    first = node.pod("gate", metadata=OF_A_JOB)
    node.shows(first, "Running")
    slurm.reachable = False
    node.delete(first)
    world.sleep(5)
    namespace.call("patch", "pods", first, {"metadata": {"ownerReferences": None}})
    bare = {"metadata": {"ownerReferences": None, "labels": None}}
    namespace.call("patch", "batchjobs", node.job_of(first), bare)
    second = node.pod("true", metadata=OF_A_JOB)
    world.sleep(60)
    slurm.reachable = True
    assert (ending(node.ended(second))[0], node.get(first)) == ("Succeeded", None)


def test_a_deadline_that_is_set_later_holds_and_a_later_image_does_not_show(world, node, namespace):
    name = node.pod("gate")
    (container,) = node.shows(name, "Running")["spec"]["containers"]
    edit = {"activeDeadlineSeconds": 300, "containers": [container | {"image": "other"}]}
    namespace.call("patch", "pods", name, {"spec": edit})
    world.sleep(280)
    assert node.get(name)["status"]["phase"] == "Running"
    pod = node.shows(name, "Failed", patience=90)
    assert (ending(pod)[1], pod["status"]["containerStatuses"][0]["image"]) == (
        "DeadlineExceeded",
        container["image"],
    )
