"""Who may read a job's logs."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from jobferry.api.access import LIFETIME, TICKET_HEADER, AccessStatus, JobAccess, ticket_hash
from jobferry.clock import now
from jobferry.kube.cache import Cache
from jobferry.kube.client import ACCESSES, Api, ApiError, ask_operator
from jobferry.sandbox.node import IMAGE
from jobferry.server.access import TicketReconciler
from jobferry.server.http import HttpError, Request
from tests.harness.cli import USER_RULES, Cli
from tests.harness.cluster import GROUP, Object, manifest
from tests.harness.waiting import PATIENCE, eventually

READY = "jsonpath={.items[*].endpoints[*].conditions.ready}"
OF_SERVICE = "--selector=kubernetes.io/service-name=jobferry"


def grant(namespace, **spec):
    body = manifest("JobAccess", "mine", {"ticketHash": ticket_hash("right"), **spec})
    namespace.cluster.custom.create_namespaced_custom_object(*GROUP, namespace.name, "jobaccesses", body)
    access = Object(namespace, "jobaccesses", "mine")
    access.until(bool)
    return access


def test_a_user_follows_a_slurm_job_in_their_namespace_and_in_no_other(
    cluster, namespace, site, cli, tmp_path
):
    gate = f"{site.folder()}/go"
    script = f"echo first; until [ -e {gate} ]; do sleep 0.2; done; echo last; echo trouble >&2"
    job = site.job(namespace, "mine", script=script)
    stranger = Cli.of_account(cluster.namespace(), tmp_path, "bob")
    onlooker = Cli.of_account(namespace, tmp_path, "carol", USER_RULES[:1])
    with cli.started("logs", "-f", "mine") as following:
        assert following.stdout.readline() == "first\n"
        job.shows(phase="Running")
        assert "forbidden" in stranger.refusal("-n", namespace.name, "logs", "-f", "mine")
        assert 'cannot create resource "jobaccesses"' in onlooker.refusal("logs", "-f", "mine")
        site.login.write(gate, "")
        assert (following.stdout.read(), following.wait()) == ("last\n", 0)
        assert following.stderr.read().endswith("trouble\n")
    assert namespace.kubectl("get", "jobaccesses", "-o", "name") == ""
    assert '"default"' in cli.refusal("logs", "mine", "--context", "away")


def test_a_ticket_opens_only_its_own_job(cluster, namespace, site):
    token = site.job(namespace, "mine", command=["true"]).result()["attempt"]["token"]
    address, elsewhere = grant(namespace, job="mine").status["address"], cluster.namespace()
    grant(elsewhere, job="mine")

    def status(verb, ticket="right", place=namespace, **query):
        url = f"{address}/access/{place.name}/mine/{verb}"
        try:
            asyncio.run(ask_operator(url, query, {TICKET_HEADER: ticket}))
        except ApiError as error:
            return error.status
        return 200

    assert status("logs", token=token) == 200
    assert status("logs", "wrong", token=token) == status("logs", ticket_hash("right"), token=token) == 403
    assert status("logs", place=elsewhere, token=token) == 410
    assert status("logs", token="../x") == status("file", path=f"../{token}/command") == 400
    assert status("file", path="a", offset="1;x") == 400


def test_an_access_ends_after_ten_minutes(cluster, namespace, monkeypatch):
    access, cache = grant(namespace, job="mine"), Cache(ACCESSES)
    request = Request({"namespace": namespace.name, "name": "mine"}, "", {}, {TICKET_HEADER: "right"})
    later = now() + timedelta(seconds=LIFETIME)
    monkeypatch.setenv("KUBECONFIG", str(cluster.control_plane.kubeconfig))

    async def age():
        api = await Api.connect()
        keeper = TicketReconciler(JobAccess, api, cache, None, AccessStatus())
        cache.put(access.get())
        assert keeper.admitted(request).spec.job == "mine"
        monkeypatch.setattr("jobferry.clock.now", lambda: later)
        with pytest.raises(HttpError):
            keeper.admitted(request)
        working = asyncio.create_task(keeper.queue.run(1))
        await asyncio.to_thread(access.gone)
        working.cancel()
        await api.close()

    asyncio.run(age())


def test_the_address_depends_on_how_the_operator_runs(namespace, operator, site, cli):
    operator.start(listen=False)
    assert "without --listen" in cli("run", "--backend=site", "--name=a", "sh", "-c", "exit 3", code=3).stderr
    operator.start("--service=jobferry")
    assert "-n default --role=jobferry-proxy --user=system:serviceaccount:" in cli.refusal("logs", "a")


@pytest.fixture
def behind_service(cluster, namespace, operator, site, pods):
    """A finished job, and an operator that sends its users to a Service. Gives a way to put a pod there."""
    site.job(namespace, "mine", script="echo hello >out").result()
    operator.start("--service=jobferry")
    service = {"selector": {"stands-for": namespace.name}, "ports": [{"name": "http", "port": 8080}]}
    cluster.core.create_namespaced_service("default", {"metadata": {"name": "jobferry"}, "spec": service})

    def serve(*command):
        labels = f"--labels=stands-for={namespace.name}"
        cluster.kubectl("run", namespace.name, f"--image={IMAGE}", labels, "--command", "--", *command)
        eventually(lambda: "true" in cluster.kubectl("get", "endpointslices", "-o", READY, OF_SERVICE))

    yield serve
    cluster.kubectl("delete", "service/jobferry", f"pod/{namespace.name}", "--now", "--ignore-not-found")


def test_a_service_without_pods_and_a_closed_port_are_named(cluster, namespace, behind_service):
    cli = Cli(cluster.control_plane.kubeconfig)
    assert "No pod of the operator is ready" in cli.refusal("-n", namespace.name, "logs", "mine")
    behind_service("sleep", "inf")
    line = cli.refusal("-n", namespace.name, "logs", "mine")
    assert ("cannot reach the operator's port" in line, "the chart's `port`" in line) == (True, True)


def test_logs_and_cp_give_up_on_a_port_that_never_answers(cluster, namespace, behind_service, tmp_path):
    behind_service("nc", "-ll", "-p", "8080", "-e", "sleep", "600")
    cli = Cli(cluster.control_plane.kubeconfig)
    commands = [("logs", "mine"), ("logs", "-f", "mine"), ("cp", "mine:out", tmp_path)]
    with ThreadPoolExecutor() as threads:
        lines = threads.map(
            lambda words: cli.refusal("-n", namespace.name, *words, timeout=PATIENCE), commands
        )
    (line,) = set(lines)
    assert "cannot reach the operator's port: no answer within 15 s. A firewall" in line
