"""The lease, the probes, and operators for some namespaces."""

import json

import pytest
import yaml

from jobferry.kube.health import LONGEST_SILENCE, Health
from tests.harness.cli import Cli
from tests.harness.operator import Operator
from tests.harness.relay import Relay
from tests.harness.waiting import PATIENCE, eventually

pytestmark = pytest.mark.xdist_group("replicas")


@pytest.fixture
def second(operator, tmp_path):
    other = Operator(operator.kubeconfig, tmp_path / "second.log")
    yield other
    other.kill()
    assert "Traceback" not in other.output()


def holder(cluster):
    return json.loads(cluster.kubectl("get", "lease", "jobferry", "-ojson"))["spec"].get("holderIdentity")


def test_a_standby_finishes_the_burst_of_a_killed_leader(cluster, namespace, operator, second, slurm):
    operator.start("--leader-elect")
    second.start("--leader-elect", until="Standing by")
    shims, ledger = slurm.shims(), f"{slurm.folder()}/ledger"
    slurm.backend(namespace, setup=shims.setup).shows("Ready")
    first = slurm.job(namespace, "first", script="echo through the standby")
    assert first.outcome() == ("Completed", 0)
    assert (second.metric("jobferry_leader"), second.metric("jobferry_api_writes")) == (0, 0)
    assert (operator.metric("jobferry_leader"), second.get("/readyz")[0]) == (1, 200)
    status, text = second.get(f"/access/{namespace.name}/none/logs")
    assert (status, "The ticket is wrong" in text) == (403, True)

    shims.inject("sbatch", "sleep 0.3")
    jobs = [slurm.job(namespace, script=f"echo $JOBFERRY_NAME >>{ledger}") for _ in range(20)]
    eventually(lambda: shims.submissions() > 2)
    operator.kill()
    assert any("exitCode" not in job.status for job in jobs)
    shims.mend("sbatch")
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    assert sorted(slurm.login.read(ledger).split()) == sorted(job.name for job in jobs)

    assert holder(cluster)
    second.process.terminate()
    assert (second.process.wait(), holder(cluster)) == (0, None)


def test_a_cut_off_operator_is_not_ready_and_a_cut_off_leader_stops(cluster, operator, second, tmp_path):
    operator.kill()
    with Relay(cluster.control_plane.port) as relay:
        second.kubeconfig = tmp_path / "kubeconfig"
        text = operator.kubeconfig.read_text()
        second.kubeconfig.write_text(text.replace(f":{cluster.control_plane.port}", f":{relay.port}"))
        second.start()
        eventually(lambda: second.get("/readyz")[0] == 200)
        relay.refusing = True
        relay.cut()
        eventually(lambda: "batchjobs" in second.get("/readyz")[1])
        relay.refusing = False
        eventually(lambda: second.get("/readyz") == second.get("/healthz") == (200, "ok\n"))

        second.start("--leader-elect")
        relay.refusing = True
        relay.cut()
        eventually(lambda: not second.running)
    assert (second.process.returncode, "could not be renewed" in second.output()) == (1, True)
    cluster.kubectl("delete", "lease", "jobferry")


def test_a_long_silence_asks_for_a_restart():
    now = 0
    health = Health(lambda: now)
    for link in ("pods", "batchjobs"):
        health.expect(link)
    assert (health.down(), health.dead()) == (["batchjobs", "pods"], [])
    health.report("batchjobs", good=True)
    now = LONGEST_SILENCE + 1
    health.report("pods", good=True)
    assert health.down() == health.dead() == ["batchjobs"]


def test_two_operators_divide_the_namespaces_and_share_a_cluster_backend(
    cluster, namespace, operator, second, slurm
):
    other, unserved = cluster.namespace(), cluster.namespace()
    operator.start("--leader-elect", "--namespace", namespace.name)
    second.start("--leader-elect", "--namespace", other.name)
    secret = f"--from-literal=ssh-privatekey={slurm.login.private_key}"
    cluster.kubectl("create", "secret", "generic", namespace.name, secret)
    spec = slurm.spec(type="slurm", ssh={"secretName": namespace.name}, namespaceSelector={})
    shared = namespace.cluster_backend(spec)
    idle, *jobs = (
        slurm.job(one, backend=shared.name, command=["true"]) for one in (unserved, namespace, other)
    )
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    assert idle.status == {"observedGeneration": -1}
    assert (jobs[0].name in second.output(), jobs[1].name in second.output()) == (False, True)
    for one in (other, unserved):
        one.clear()
    jobs[1].gone()


def test_a_start_that_cannot_work_names_the_remedy(namespace, tmp_path):
    cli = Cli.of_account(namespace, tmp_path)
    assert "may not get batchjobs" in (said := cli.refusal("operator"))
    assert "--namespace" in said
    assert f"in namespace {namespace.name}. Bind" in cli.refusal("operator", "-n", namespace.name)
    assert "is not a name" in cli.refusal("operator", "--namespace=My Lab", code=2)
    assert "needs --listen" in cli.refusal("operator", "--service=x", code=2)
    assert "--log-format" in cli.refusal("operator", "--log-format=xml", code=2)
    assert "no host's name" in Cli(namespace.cluster.control_plane.kubeconfig).refusal(
        "operator", "--listen=a..b:80"
    )
    assert "is not a name" in cli.refusal("board", "--namespace=No_Such/", code=2)
    for text in ("", "[a]"):
        (tmp_path / "odd").write_text(text)
        assert "kubeconfig" in Cli(tmp_path / "odd").refusal("operator")


def test_a_lease_that_cannot_be_written_is_logged_and_fails_the_probe(cluster, tmp_path):
    config = yaml.safe_load(cluster.control_plane.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "absent"
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    idle = Operator(tmp_path / "kubeconfig", tmp_path / "log")
    try:
        idle.start("--leader-elect", until='cannot be had: namespaces "absent" not found')
        assert idle.get("/readyz")[0] != 200
    finally:
        idle.kill()


def test_a_refused_watch_fails_the_probe_and_keeps_no_operator_from_stopping(cluster, namespace, tmp_path):
    with Relay(cluster.control_plane.port) as relay:
        everything = [{"apiGroups": ["", "jobferry.dev"], "resources": ["*"], "verbs": ["*"]}]
        kubeconfig = Cli.of_account(namespace, tmp_path, rules=everything).kubeconfig
        kubeconfig.write_text(
            kubeconfig.read_text().replace(f":{cluster.control_plane.port}", f":{relay.port}")
        )
        own = Operator(kubeconfig, tmp_path / "log")
        try:
            own.start("--namespace", namespace.name)
            eventually(lambda: own.get("/readyz")[0] == 200)
            namespace.kubectl("delete", "rolebindings", "--all")
            relay.cut()
            eventually(lambda: "forbidden" in own.output().lower())
            assert own.get("/readyz")[0] != 200
            own.process.terminate()
            assert own.process.wait(PATIENCE) == 0
        finally:
            own.kill()
