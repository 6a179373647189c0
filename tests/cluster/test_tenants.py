"""Who may do what: two teams with the shipped user's role, and an operator with the shipped rights."""

import http.server
import threading

import pytest
import yaml
from kubernetes import client, config

from jobferry.sandbox.node import IMAGE
from tests.harness.cli import Cli
from tests.harness.cluster import BRISK, GROUP, Cluster, Job, Namespace, manifest
from tests.harness.operator import Operator
from tests.harness.waiting import eventually
from tests.install.chart import ROOT

pytestmark = pytest.mark.xdist_group("tenants")
TRUE = {"command": ["true"]}
HOST_PATH = {"name": "host", "hostPath": {"path": "/usr"}}


def with_account(namespace, name, folder):
    """The same namespace, as a new service account of it sees it."""
    kubeconfig = Cli.of_account(namespace, folder, name, rules=[]).kubeconfig
    api, seen = config.new_client_from_config(str(kubeconfig)), Cluster(namespace.cluster.control_plane)
    seen.core, seen.custom, seen.kubeconfig = client.CoreV1Api(api), client.CustomObjectsApi(api), kubeconfig
    return Namespace(seen, namespace.name)


def bind(kind, role, namespace, account):
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": f"{role}-{namespace.name}"},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace.name}],
    }


class World:
    """`a`, `b` and `home` are an admin's view. `alice` and `bob` are the teams, and `own` is the operator."""

    def __init__(self, cluster, folder):
        self.a, self.b, self.home = (cluster.namespace() for _ in range(3))
        shipped = yaml.safe_load_all((ROOT / "manifests/operator/operator.yaml").read_text())
        self.home.apply(
            *(one for one in shipped if one and one["kind"] == "ClusterRole"),
            bind("ClusterRoleBinding", "jobferry-operator", self.home, "jobferry"),
        )
        self.a.apply(bind("RoleBinding", "jobferry-user", self.a, "alice"))
        self.b.apply(bind("RoleBinding", "jobferry-user", self.b, "bob"))
        self.alice, self.bob = with_account(self.a, "alice", folder), with_account(self.b, "bob", folder)
        self.own = with_account(self.home, "jobferry", folder)
        self.operator = Operator(self.own.cluster.kubeconfig, folder / "operator.log")


@pytest.fixture(scope="module")
def world(servers, tmp_path_factory):
    shared, world = servers.operator(), World(servers.cluster(), tmp_path_factory.mktemp("tenants"))
    places = world.a, world.b, world.home
    shared.kill()
    try:
        world.operator.start(*(f"--namespace={one.name}" for one in places), "--allow-local")
        yield world
        for one in places:
            one.clear()
        eventually(lambda: not any(one.statuses() for one in places))
    finally:
        world.operator.kill()
        shared.start()
    assert "Traceback" not in world.operator.output()


@pytest.fixture(scope="module")
def site(world, slurm):
    """A ClusterBatchBackend for alice's namespace. A Secret of hers has the same name as its key."""
    world.home.secret("login", {"ssh-privatekey": slurm.login.private_key})
    world.a.secret("login", {"ssh-privatekey": "alice's own"})
    backend = world.a.cluster_backend({"type": "slurm", **BRISK, **slurm.spec(ssh={"secretName": "login"})})
    backend.shows("Ready")
    return backend.name


def refused(call, *arguments, status=403):
    with pytest.raises(client.ApiException) as raised:
        call(*arguments)
    assert raised.value.status == status, raised.value.body
    return raised.value.body


def ways_to_read(kind, name, key):
    ref = {"name": name, "key": key}
    ways = [
        {"env": [{"name": "A", "valueFrom": {f"{kind}KeyRef": ref}}]},
        {"envFrom": [{f"{kind}Ref": {"name": name}}]},
        {"inputs": [{"path": "a", f"{kind}KeyRef": ref}]},
    ]
    if kind == "secret":
        store = {"path": "a", "url": "s3://bucket/a", "secretName": name}
        return [TRUE | way for way in [*ways, {"inputs": [store]}, {"outputs": [store]}]]
    sheet = {"array": {"itemsFrom": {"configMapKeyRef": ref}}}
    return [{"scriptFrom": {"configMapKeyRef": ref}}, *(TRUE | way for way in [*ways, sheet])]


def test_a_job_finds_nothing_of_another_namespace(world, site):
    for place in (world.b, world.home):
        place.secret("theirs", {"token": "not for alice"})
        place.config_map("theirs", {"token": "not for alice"})
    world.bob.job({**TRUE, "backend": "none", "cancel": True}, "theirs").result()
    ways = ways_to_read("secret", "theirs", "token") + ways_to_read("configMap", "theirs", "token")
    for job in [world.alice.job({"backend": site, **way}) for way in ways]:
        assert f"theirs in namespace {world.a.name}" in job.shows(reason="MissingReference")["message"]
    after = world.alice.job(
        {"backend": site, **TRUE, "dependsOn": [{"name": "theirs", "condition": "Failed"}]}
    )
    after.shows(reason="WaitingForDependency")


def test_no_job_reads_a_backends_credentials(world, site, slurm):
    world.a.secret("hop", {"password": "for the jump host"})
    world.a.secret("key", {"ssh-privatekey": slurm.login.private_key})
    hop = {**slurm.login.ssh, "secretName": "absent"}
    hops = [hop, hop | {"secretName": "hop"}]
    world.alice.backend({"type": "slurm", **slurm.spec(ssh={"jumpHosts": hops})}).shows("MissingReference")
    ways = ways_to_read("secret", "key", "ssh-privatekey") + ways_to_read("secret", "hop", "password")[:1]
    jobs = [world.alice.job({"backend": site, **way}) for way in ways]
    jobs.append(world.home.job({"image": IMAGE, **ways_to_read("secret", "login", "ssh-privatekey")[0]}))
    for job in jobs:
        assert "holds a backend's credentials" in job.shows(reason="Rejected")["message"]


def test_a_cluster_backend_logs_in_with_the_operators_secret_and_serves_whom_it_selects(world, site, slurm):
    read = ways_to_read("secret", "login", "ssh-privatekey")[0] | {"command": ["printenv", "A"]}
    job, outsider = world.alice.job({"backend": site, **read}), world.bob.job({"backend": site, **TRUE})
    assert (job.outcome(), slurm.output(job)) == (("Completed", 0), "alice's own\n")
    assert "namespaceSelector" in outsider.shows(reason="BackendNotFound")["message"]
    world.bob.backend({"type": "slurm", **slurm.spec(ssh={"secretName": "login"})}).shows("MissingReference")


def test_a_team_cannot_widen_its_own_rights(world, site):
    bob, job = world.bob.cluster, world.bob.job({"backend": site, **TRUE})
    label = {"metadata": {"labels": {"team": "a"}}}
    refused(bob.core.patch_namespace, world.b.name, label)
    refused(bob.core.read_namespaced_secret, "login", world.home.name)
    refused(world.bob.cluster_backend, {"type": "pod", "allowPrivileged": True})
    refused(bob.custom.patch_cluster_custom_object, *GROUP, "clusterbatchbackends", site, label)
    refused(Namespace(bob, world.a.name).job, {"backend": site, **TRUE})
    refused(Namespace(bob, world.a.name).statuses)

    # A status could pin the job to a backend that does not select it, and to another team's folder.
    place = {"kind": "ClusterBatchBackend", "name": site, "site": "any", "folder": "/jobs/a/job"}
    forged = {"status": {"attempt": {"number": 1, "token": "jfabcdefghijkl", "placement": place}}}
    where = (*GROUP, world.b.name, "batchjobs")
    refused(bob.custom.patch_namespaced_custom_object_status, *where, job.name, forged)
    bob.custom.patch_namespaced_custom_object(*where, job.name, forged)
    bob.custom.create_namespaced_custom_object(*where, manifest("BatchJob", "forged", TRUE) | forged)
    for one in (job, Job(world.bob, "batchjobs", "forged")):
        assert "attempt" not in one.shows(reason="BackendNotFound")


def test_the_operator_gets_a_secret_by_name_and_lists_none(world, site):
    core = world.own.cluster.core
    assert core.read_namespaced_secret("login", world.a.name).data
    refused(core.list_namespaced_secret, world.a.name)
    refused(core.list_secret_for_all_namespaces)
    refused(lambda: core.list_namespaced_secret(world.home.name, watch=True, timeout_seconds=1))


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "shell"},
        {"type": "pod", "allowPrivileged": True},
        {"type": "pod", "pod": {"volumes": [HOST_PATH]}},
        {"type": "pod", "pod": {"capabilities": ["SYS_ADMIN"]}},
        {"type": "pod", "pod": {"serviceAccountNames": ["alice"]}},
    ],
)
def test_a_teams_own_backend_grants_nothing_even_with_allow_local(world, spec):
    assert "ClusterBatchBackend" in refused(world.alice.backend, spec, "greedy", status=422)


def test_a_pod_gets_only_what_is_listed(world):
    mount = {"name": "host", "mountPath": "/host", "readOnly": True}
    backend = world.a.cluster_backend(
        {"type": "pod", "pod": {"volumes": [HOST_PATH], "volumeMounts": [mount]}}
    )
    base = {**TRUE, "image": IMAGE, "backend": backend.name}
    nowhere = {"nodeSelector": {"no": "node"}}
    # Without kubectl's strict validation, the API server drops what it does not know.
    unlisted = {"hostNetwork": True, "hostPID": True, "securityContext": {"privileged": True}}
    job = world.alice.job(base | {"pod": nowhere | unlisted})
    name = job.until(lambda status: status.get("nativeId"))["nativeId"]
    pod = world.alice.cluster.core.read_namespaced_pod(name, world.a.name).spec
    context = pod.containers[0].security_context
    assert [pod.host_network, pod.host_pid, context.privileged, context.capabilities] == [None] * 4
    assert (pod.automount_service_account_token, pod.volumes[0].host_path.path) == (False, "/usr")

    refused(world.alice.job, base | {"pod": {"volumes": [HOST_PATH]}}, status=422)
    for asked, reason, words in [
        ({"privileged": True}, "PrivilegedDenied", "allowPrivileged"),
        ({"pod": {"serviceAccountName": "alice"}}, "Rejected", "serviceAccountNames"),
        ({"pod": {"volumeMounts": [{"name": "host", "mountPath": "/writable"}]}}, "Rejected", "read-only"),
    ]:
        assert words in world.alice.job(base | asked).shows(reason=reason)["message"]


def test_only_the_site_fetches_a_url(servers, world, site, slurm):
    agents = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_request(self, *_):
            agents.append(self.headers["User-Agent"])

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        spec = slurm.spec(ssh={"secretName": "login"}, setup=servers.curl_setup())
        backend = world.a.cluster_backend({"type": "slurm", **BRISK, **spec})
        inputs = [{"path": "a", "url": f"http://127.0.0.1:{server.server_port}/a"}]
        job = world.alice.job({"backend": backend.name, **TRUE, **slurm.held, "inputs": inputs})
        held = job.shows(reason="Held")
        assert agents == []
        slurm.release(held)
        assert job.outcome() == ("Completed", 0)
        server.shutdown()
    assert {agent.partition("/")[0] for agent in agents} == {"curl"}
