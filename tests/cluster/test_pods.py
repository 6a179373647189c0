"""What is particular to pods, against a real kubelet."""

import pytest

from jobferry.sandbox.node import IMAGE, STAGING_IMAGE
from tests.harness.cli import Cli
from tests.harness.cluster import BRISK
from tests.harness.waiting import eventually
from tests.servers.admission import FIRST_USER, admitting, assign_users, inject_sidecar

TRUE = {"command": ["true"]}
MOUNTS = {"script": "mkdir /m && mount -t tmpfs none /m"}
PRIVILEGED = {"type": "pod", "allowPrivileged": True}


@pytest.fixture
def run(namespace, pods):
    return lambda **spec: namespace.job({"image": IMAGE, **spec})


def enforce(namespace, level):
    namespace.cluster.kubectl("label", "ns", namespace.name, f"pod-security.kubernetes.io/enforce={level}")


def test_a_job_without_a_backend_becomes_a_plain_pod(run, pods):
    resources = {"cpu": 0.25, "memory": "64Mi", "disk": "1Gi"}
    job = run(
        script="test ! -e /var/run/secrets/kubernetes.io && pwd", resources=resources, workingDir="/tmp"
    )
    assert job.outcome() == ("Completed", 0)
    assert (job.status["backend"], pods.output(job)) == ("pod", "/tmp\n")
    (container,) = pods.pods(job.status)[0].spec.containers
    wanted = {"cpu": "250m", "memory": "64Mi", "ephemeral-storage": "1Gi"}
    assert container.resources.requests == container.resources.limits == wanted
    assert container.security_context.privileged is None


def test_privileged_mode_takes_a_backend_that_allows_it(namespace, run):
    backend = namespace.cluster_backend(PRIVILEGED)
    granted = run(**MOUNTS, backend=backend.name, privileged=True)
    ordinary = run(**MOUNTS, backend=backend.name)
    denied = run(**MOUNTS, privileged=True)
    assert [job.outcome()[0] for job in (granted, ordinary, denied)] == [
        "Completed",
        "Error",
        "PrivilegedDenied",
    ]
    shown = [job.status["privileged"] for job in (granted, ordinary, denied)]
    assert [(one["requested"], one["granted"]) for one in shown] == [
        (True, True),
        (False, False),
        (True, False),
    ]
    assert "allowPrivileged" in shown[2]["message"]


def test_pod_security_has_the_last_word(namespace, run):
    enforce(namespace, "restricted")
    privileged = run(**TRUE, backend=namespace.cluster_backend(PRIVILEGED).name, privileged=True)
    root, user = run(**TRUE), run(**TRUE, pod={"runAsUser": 1000})
    assert privileged.outcome() == ("PrivilegedDenied", 255)
    assert "violates PodSecurity" in privileged.status["privileged"]["message"]
    assert root.outcome() == ("Rejected", 255)
    assert user.outcome() == ("Completed", 0)


def test_an_eviction_is_a_preemption_even_if_the_job_exits_0(namespace, run, pods):
    job = run(script="trap 'exit 0' TERM\necho armed\nsleep 600 & wait")
    running = job.until(lambda status: status["phase"] == "Running" and pods.output(job))
    name = running["nativeId"]
    namespace.cluster.core.create_namespaced_pod_eviction(name, namespace.name, {"metadata": {"name": name}})
    assert job.outcome() == ("Preempted", 255)
    assert "EvictionByEvictionAPI" in job.status["message"]
    eventually(lambda: not pods.pods(running))


def test_a_pod_deleted_while_no_operator_runs_keeps_its_result(operator, run, pods):
    job = run(command=["sleep", "600"])
    running = job.shows(phase="Running")
    operator.kill()
    pods.cancel(running)
    eventually(lambda: not pods.is_live(running))
    operator.start()
    assert job.outcome() == ("Cancelled", 143)


def test_a_pod_that_cannot_start_says_why(run, pods):
    imageless = run(**TRUE, image="localhost/missing:1", pod={"imagePullPolicy": "Never"})
    greedy = run(**TRUE, resources={"gpu": 1})
    assert imageless.until(lambda status: "ErrImageNeverPull" in status["message"])["reason"] == "Starting"
    assert "nvidia.com/gpu" in greedy.shows(phase="Queued", reason="Unschedulable")["message"]
    for job in (imageless, greedy):
        waiting = job.status
        job.delete()
        job.gone()
        eventually(lambda waiting=waiting: not pods.pods(waiting))


def test_suspending_takes_back_a_stuck_pod_and_lets_a_starting_one_run(run, pods):
    stuck = run(**TRUE, image="localhost/missing:1", pod={"imagePullPolicy": "Never"})
    starting = run(script="sleep 3; echo ran")
    waiting = starting.until(lambda status: status.get("nativeId"))
    eventually(lambda: pods.pods(waiting)[0].spec.node_name, pause=0.05)
    starting.patch({"suspend": True})
    stuck.until(lambda status: "ErrImageNeverPull" in status["message"])
    stuck.patch({"suspend": True})
    stuck.shows(reason="Held")
    assert starting.outcome() == ("Completed", 0)


def test_a_job_waits_for_its_secret(namespace, pods):
    pods.backend(namespace)
    volume = {"volumes": [{"name": "v", "secret": {"secretName": "later"}}]}
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    job = pods.job(namespace, command=["cat", "/v/word"], pod=volume | mount)
    assert '"later" not found' in job.shows(reason="MissingReference")["message"]
    namespace.secret("later", {"word": "hello"})
    assert job.outcome() == ("Completed", 0)
    assert pods.output(job).strip() == "hello"


def test_a_job_cannot_mount_a_backends_key(namespace, slurm, run):
    slurm.backend(namespace).shows("Ready")
    job = run(**TRUE, pod={"volumes": [{"name": "v", "secret": {"secretName": "key"}}]})
    assert job.outcome() == ("Rejected", 255)
    assert "credentials" in job.status["message"]


def test_a_service_account_takes_a_backend_that_lists_it(namespace, run, pods):
    spec = {"script": "test -s /var/run/secrets/kubernetes.io/serviceaccount/token"}
    spec["pod"] = {"serviceAccountName": "reader"}
    backend = namespace.cluster_backend({"type": "pod", **BRISK, "pod": {"serviceAccountNames": ["reader"]}})
    listed, unlisted = run(**spec, backend=backend.name), run(**spec)
    assert unlisted.outcome() == ("Rejected", 255)
    listed.shows(reason="MissingReference")
    namespace.kubectl("create", "serviceaccount", "reader")
    assert listed.outcome() == ("Completed", 0)


def test_a_quota_makes_a_job_wait(namespace, pods):
    namespace.kubectl("create", "quota", "few", "--hard=pods=0")
    pods.backend(namespace)
    job = pods.job(namespace, **TRUE)
    assert "quota" in job.shows(phase="Pending", reason="Throttled")["message"]
    namespace.kubectl("delete", "quota", "few")
    assert job.outcome() == ("Completed", 0)


def test_an_orphaned_pod_outlives_its_job(run, pods):
    job = run(command=["sleep", "600"])
    running = job.shows(phase="Running")
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    job.delete()
    job.gone()
    (pod,) = eventually(lambda: [pod for pod in pods.pods(running) if not pod.metadata.finalizers])
    assert (pod.status.phase, pod.metadata.owner_references) == ("Running", None)
    pods.cancel(running)


def test_a_sidecar_is_stopped_after_the_command_and_the_log_stays(namespace, pods, tmp_path):
    namespace.kubectl("create", "quota", "one", "--hard=pods=1")
    pods.backend(namespace)
    with admitting(namespace, inject_sidecar):
        jobs = [pods.job(namespace, script=f"sleep 2; echo ends with {code}; exit {code}") for code in (0, 3)]
        # The quota lets the second run only once the first has let go.
        assert [job.outcome() for job in jobs] == [("Completed", 0), ("Error", 3)]
    eventually(lambda: not any(pods.is_live(job.status) for job in jobs))
    eventually(lambda: not any(pods.pods(job.status)[0].metadata.finalizers for job in jobs))
    cli = Cli.of_account(namespace, tmp_path)
    assert [cli("logs", job.name).stdout for job in jobs] == ["ends with 0\n", "ends with 3\n"]
    assert [job.outcome() for job in jobs] == [("Completed", 0), ("Error", 3)]


def test_a_pod_with_a_sidecar_is_deleted_where_its_deadline_may_not_change(namespace, run, pods):
    kinds = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace.name}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["CREATE", "UPDATE"],
    }
    policy = {
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        },
        "validations": [{"expression": "!has(object.spec.activeDeadlineSeconds)"}],
    }
    binding = {"policyName": namespace.name, "validationActions": ["Deny"]}
    namespace.apply(
        {**kinds, "kind": "ValidatingAdmissionPolicy", "spec": policy},
        {**kinds, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    probe = ("run", "probe", f"--image={IMAGE}", '--overrides={"spec": {"activeDeadlineSeconds": 1}}')
    plane = namespace.cluster.control_plane
    eventually(lambda: "denied" in plane.run("-n", namespace.name, *probe, "--dry-run=server").stderr)
    with admitting(namespace, inject_sidecar):
        job = run(script="echo last words; exit 3")
        assert job.outcome() == ("Error", 3)
    eventually(lambda: not pods.pods(job.status))
    assert (job.outcome(), job.status["logTail"]) == (("Error", 3), "last words\n")


@pytest.fixture
def stage_private_file(servers, namespace, pods):
    """Runs a job whose output only its own user can read. Gives the users that its containers got."""
    servers.staging_node()
    pods.backend(namespace, pod={"stagingImage": STAGING_IMAGE})

    def users(**pod):
        outputs = [{"path": "private/user", "result": "user"}]
        script = "umask 077; mkdir private; id -u >private/user"
        job = pods.job(namespace, script=script, outputs=outputs, pod=pod)
        assert job.outcome() == ("Completed", 0)
        spec = pods.pods(job.status)[0].spec
        staging = {one.security_context.run_as_user for one in (*spec.init_containers, spec.containers[1])}
        return int(job.status["results"]["user"]), staging

    return users


@pytest.mark.xdist_group("staging")
def test_staging_takes_the_user_that_the_cluster_assigns(namespace, stage_private_file):
    with admitting(namespace, assign_users):
        assert stage_private_file() == (FIRST_USER, {FIRST_USER})


@pytest.mark.xdist_group("staging")
def test_staging_is_root_only_where_nobody_names_the_commands_user(namespace, stage_private_file):
    enforce(namespace, "baseline")
    assert stage_private_file() == (0, {0})
    namespace.cluster.kubectl("label", "ns", namespace.name, "pod-security.kubernetes.io/enforce-")
    enforce(namespace, "restricted")
    assert stage_private_file(runAsUser=1000) == (1000, {1000})


def test_each_pod_of_a_run_mounts_the_config_map_as_it_was(namespace, run, pods):
    namespace.config_map("code", {"run.sh": "echo v1; exit 3"})
    options = {
        "volumes": [{"name": "code", "configMap": {"name": "code"}}],
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
    }
    job = run(command=["sh", "/code/run.sh"], pod=options)
    assert job.outcome() == ("Error", 3)
    namespace.config_map("code", {"run.sh": "echo v2"})
    job.patch({"timeLimit": "1h"})
    assert (job.outcome(), job.status["attempt"]["number"]) == (("Error", 3), 2)
    job.patch({"retryId": "2"})
    assert (job.outcome(), job.status["snapshot"]["revision"]) == (("Completed", 0), 2)
