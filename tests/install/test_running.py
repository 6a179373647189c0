"""The shipped manifests on a cluster of their own, with the image built from the Dockerfile."""

import json
import os
import re
import shlex

import pytest

from jobferry.sandbox.control_plane import ControlPlane
from jobferry.sandbox.node import NODE_ADDRESS, Node
from tests.harness.cli import Cli
from tests.harness.cluster import Cluster
from tests.harness.pods import Site, ending
from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.install import image
from tests.install.chart import CHART, ROOT, helm
from tests.servers.admission import FIRST_USER, admitting, assign_users
from tests.targets.pod import PodTarget

pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.servers]
HOME = "--namespace=jobferry-system"


@pytest.fixture(scope="module")
def bare(slurm):
    """It has no CRDs, and its node has the image and a way to the Slurm site."""
    with Servers() as own:
        cluster = Cluster(own.enter_context(ControlPlane(own.directory)))
        node = own.enter_context(Node(cluster.control_plane))
        node.import_image(image.built())
        node.expose(slurm.login.ssh["port"])
        yield cluster


def slurm_backend(slurm, namespace):
    known = slurm.login.ssh["knownHosts"].replace("127.0.0.1", NODE_ADDRESS)
    return slurm.backend(namespace, ssh={"host": NODE_ADDRESS, "knownHosts": known})


def with_role(namespace, role, folder):
    cli = Cli.of_account(namespace, folder, role, rules=[])
    account = f"--serviceaccount={namespace.name}:{role}"
    namespace.kubectl("create", "rolebinding", f"{role}-all", f"--clusterrole={role}", account)
    return cli


def test_install_use_and_uninstall(bare, slurm, tmp_path):
    bare.kubectl("apply", "--server-side", "-k", str(ROOT / "manifests"))
    bare.kubectl(HOME, "rollout", "status", "deployment/jobferry", "--timeout=300s")
    refused = bare.control_plane.run(HOME, "run", "x", "--image=localhost/none", "--dry-run=server")
    assert 'violates PodSecurity "restricted' in refused.stderr

    namespace = bare.namespace()
    slurm_backend(slurm, namespace)
    namespace.backend({"type": "pod"}, "pods")
    array = {"items": [{"CODE": "0"}, {"CODE": "4"}]}
    batch = slurm.job(namespace, "batch", script="echo on Slurm; exit 3")
    pod = namespace.job(
        {**PodTarget.job_fields, "backend": "pods", "script": "echo no; exit $CODE", "array": array}
    )
    assert (batch.outcome(), pod.outcome()) == (("Error", 3), ("Error", 4))
    eventually(lambda: "Error" in [event.reason for event in batch.events()])

    # The Service leads to either replica.
    editor, viewer = with_role(namespace, "edit", tmp_path), with_role(namespace, "view", tmp_path)
    bare.kubectl(*shlex.split(editor.refusal("logs", "batch").partition("run: kubectl ")[2]))
    proxy = "/api/v1/namespaces/jobferry-system/services/jobferry:http/proxy"
    assert bare.kubectl("get", "--raw", f"{proxy}/healthz") == "ok\n"
    assert "Forbidden" in bare.control_plane.run("get", "--raw", f"{proxy}/metrics").stderr
    assert {editor("logs", "batch").stdout for _ in range(2)} == {"on Slurm\n"}
    (tmp_path / "project").mkdir()
    (tmp_path / "project/large").write_bytes(content := os.urandom(9_000_000))
    editor("run", "--backend=site", "--name=sent", "--upload", tmp_path / "project", "split", "-b3m", "large")
    editor("cp", "sent:x*", tmp_path / "parts")
    assert b"".join(path.read_bytes() for path in sorted(tmp_path.glob("parts/*"))) == content
    assert 'cannot create resource "jobaccesses"' in viewer.refusal("logs", "batch")
    viewer("wait", "batch", code=3)
    pod.delete()
    pod.gone()
    lines = bare.kubectl(HOME, "logs", "--selector=app.kubernetes.io/name=jobferry", "--tail=-1").splitlines()
    entries = list(map(json.loads, lines))
    assert [entry for entry in entries if entry["level"] != "INFO"] == []
    assert ("batch", "Error") in {(entry.get("job"), entry.get("reason")) for entry in entries}

    held = slurm.job(namespace, **slurm.held, command=["true"])
    status = held.shows(reason="Held")
    for _ in range(2):
        said = bare.control_plane.run("delete", "--ignore-not-found", "-k", str(ROOT / "manifests")).stderr
        assert said.count("the CRD is kept") == len([*ROOT.glob("crds/*.yaml")])
        eventually(lambda: not bare.kubectl(HOME, "get", "pods", "-o", "name"))
    assert (held.status, "deletionTimestamp" in held.get()["metadata"]) == (status, False)
    assert "batchjobs: 3 released" in Cli(bare.control_plane.kubeconfig)("release", "-A").stdout
    policy = str(ROOT / "manifests/keep-crds.yaml")
    bare.kubectl("patch", "-f", policy, "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    removal = ("delete", "--ignore-not-found", "-k", str(ROOT / "crds"), "--timeout=60s")
    eventually(lambda: bare.control_plane.run(*removal).returncode == 0)
    assert "The CRDs are missing" in Cli(bare.control_plane.kubeconfig).refusal("release", "-A")
    assert slurm.is_live(status)
    slurm.cancel(status)


def test_the_chart_installs_on_its_defaults_and_for_one_namespace(bare, slurm, tmp_path):
    """With a user id from a range, as on OpenShift, and on the port that private clusters leave open."""

    def run(*arguments):
        done = helm(*arguments, f"--namespace={namespace.name}", env=bare.control_plane.env)
        assert done.returncode == 0, done.stderr

    namespace = bare.namespace()
    with admitting(namespace, assign_users):
        run("install", "ferry", CHART)
        readers = f"--set=proxyGroups={{system:serviceaccounts:{namespace.name}}}"
        run("upgrade", "ferry", CHART, "--set=singleNamespace=true,replicas=1,port=10250", readers)
        namespace.kubectl("rollout", "status", "deployment/ferry", "--timeout=300s")

        def only_pod():
            found = bare.core.list_namespaced_pod(namespace.name).items
            return len(found) == 1 and found[0]

        (container,) = eventually(only_pod).spec.containers
    assert (container.security_context.run_as_user, container.ports[0].container_port) == (FIRST_USER, 10250)
    slurm_backend(slurm, namespace)
    jobs = (
        slurm.job(namespace, command=["echo", "hello"]),
        namespace.job({**PodTarget.job_fields, "command": ["true"]}),
    )
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    assert Cli.of_account(namespace, tmp_path)("logs", jobs[0].name).stdout == "hello\n"
    run("uninstall", "ferry")
    assert {job.status["phase"] for job in jobs} == {"Succeeded"}


@pytest.mark.full
def test_the_chart_offers_a_virtual_node_whose_logs_wait_for_an_approval(bare, servers, slurm):
    home, namespace = bare.namespace(), bare.namespace()

    def run(*arguments):
        done = helm(*arguments, f"--namespace={home.name}", env=bare.control_plane.env)
        assert done.returncode == 0, done.stderr

    # An earlier release may have left the CRDs.
    bare.kubectl("apply", "--server-side", "--force-conflicts", "-k", str(ROOT / "crds"))
    run("install", "nodes", CHART, "--set=virtualNodes.enabled=true,replicas=1,crds.install=false")
    home.kubectl("rollout", "status", "deployment/nodes", "--timeout=300s")
    known = slurm.login.ssh["knownHosts"].replace("127.0.0.1", NODE_ADDRESS)
    with Site(servers) as site:
        node = site.node(namespace, slurm, home.name, host=NODE_ADDRESS, knownHosts=known)
        name, held = node.pod("echo there"), node.pod("sleep 600")
        assert ending(node.ended(name)) == ("Succeeded", "Completed", 0)
        node.shows(held, "Running")

    assert "x509" in bare.control_plane.run("-n", namespace.name, "logs", name).stderr
    said = home.kubectl("logs", "deployment/nodes")
    bare.kubectl(*re.search(r"certificate approve [-\w]+", said)[0].split())
    eventually(lambda: bare.control_plane.run("-n", namespace.name, "logs", name).stdout == "there\n")
    assert {json.loads(line)["level"] for line in said.splitlines()} == {"INFO"}

    (status,) = (one for one in namespace.statuses() if "exitCode" not in one)
    run("uninstall", "nodes", "--wait")
    slurm.cancel(status)
    assert "nodes: 1 released" in Cli(bare.control_plane.kubeconfig)("release", "-A").stdout
    assert "finalizers" not in node.get(held)["metadata"]
