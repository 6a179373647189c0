"""Argo CD's, kstatus's and Argo Workflows' view of statuses that the operator has just written."""

import json
import shutil

import pytest
import yaml
from kubernetes import watch

from jobferry.sandbox.node import IMAGE
from tests.gitops.examples import FOLDER, STEP, example
from tests.gitops.judges import argo_cd, kstatus, workflow_step
from tests.harness.cluster import GROUP, Job, manifest
from tests.harness.waiting import PATIENCE, eventually

pytestmark = pytest.mark.xdist_group("slurm")

WAITS = ("Progressing", "InProgress", "Running")
GOOD = ("Healthy", "Current", "Succeeded")
BAD = ("Degraded", "Failed", "Failed")


def verdicts(namespace, bodies):
    tools = [argo_cd(body)[0] for body in bodies], kstatus(namespace, bodies), map(workflow_step, bodies)
    return list(zip(*tools, strict=True))


def test_the_patch_adds_the_checks_to_argo_cds_settings(namespace, tmp_path):
    wanted = {"url": "https://argocd.example.org", **example("argocd/health.yaml")["data"]}
    namespace.config_map("argocd-cm", {"url": wanted["url"]})
    installed = namespace.kubectl("get", "configmap", "argocd-cm", "-o", "yaml")
    patch = shutil.copy(FOLDER / "argocd/health.yaml", tmp_path)
    patched = namespace.kubectl("patch", "configmap", "argocd-cm", "--patch-file", patch, "-o", "json")
    assert json.loads(patched)["data"] == wanted

    (tmp_path / "argocd.yaml").write_text(installed)
    patches = [{"path": "health.yaml", "target": {"kind": "ConfigMap", "name": "argocd-cm"}}]
    (tmp_path / "kustomization.yaml").write_text(
        json.dumps({"resources": ["argocd.yaml"], "patches": patches})
    )
    assert yaml.safe_load(namespace.kubectl("kustomize", str(tmp_path)))["data"] == wanted


def test_an_object_that_the_operator_has_not_seen_is_not_healthy(namespace):
    specs = {
        "BatchJob": {"command": ["true"]},
        "BatchBackend": {"type": "pod"},
        "ClusterBatchBackend": {"type": "pod", "namespaceSelector": {}},
    }
    create = ("create", "--dry-run=server", "-o", "json", "-f", "-")
    texts = (json.dumps(manifest(kind, "unseen", spec)) for kind, spec in specs.items())
    bodies = [json.loads(namespace.kubectl(*create, stdin=text)) for text in texts]
    assert verdicts(namespace, bodies) == [WAITS] * 3
    for body in bodies:
        del body["status"]
        assert argo_cd(body) == ("Progressing", "The operator has not yet seen this spec")


@pytest.mark.parametrize(
    ("kind", "phase", "health"),
    [
        ("BatchJob", "Succeeded", "Healthy"),
        ("BatchJob", "Running", "Degraded"),
        ("BatchBackend", None, "Degraded"),
    ],
)
def test_a_deleted_hook_has_a_result(kind, phase, health):
    kept = {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["argocd.argoproj.io/hook-finalizer"]}
    body = manifest(kind, "hook", {}, generation=2, **kept)
    assert argo_cd(body | {"status": {"observedGeneration": 1, "phase": phase}})[0] == health


def test_each_state_of_a_job(namespace, pods):
    sleeps, nowhere = {"command": ["sleep", "600"]}, {"pod": {"nodeSelector": {"no": "node"}}}
    array = {"script": 'test "$JOBFERRY_INDEX" = 0', "array": {"count": 2}}
    states = [
        ({"backend": "absent"}, "Pending", "BackendNotFound", WAITS),
        (nowhere, "Queued", "Unschedulable", WAITS),
        (sleeps, "Running", "Running", WAITS),
        ({"suspend": True}, "Suspended", "Held", ("Suspended", *WAITS[1:])),
        ({"command": ["true"]}, "Succeeded", "Completed", GOOD),
        ({"command": ["false"]}, "Failed", "Error", BAD),
        (nowhere | array, "Queued", "Unschedulable", WAITS),
        (array | {"array": {"count": 1}}, "Succeeded", "Completed", GOOD),
        (array, "Failed", "Error", BAD),
    ]
    jobs = [namespace.job({"image": IMAGE, **spec}) for spec, *_ in states]
    bodies = []
    for job, (_, phase, reason, _) in zip(jobs, states, strict=True):
        job.shows(phase=phase, reason=reason)
        bodies.append(body := job.get())
        assert argo_cd(body)[1] == f"{reason}: {body['status']['message']}"
    assert verdicts(namespace, bodies) == [expected for *_, expected in states]
    assert "1 of 2 tasks succeeded" in argo_cd(bodies[-1])[1]


def test_a_job_is_healthy_only_once_its_latest_spec_has_succeeded(namespace, slurm):
    """Over every version of the object, since a tool can look at any moment."""
    slurm.backend(namespace)
    folder = slurm.folder()
    script = f"cd {folder}; until test -e go; do sleep 0.1; done; echo >>runs; test $(wc -l <runs) != 2"
    retry = [{"exitCodes": [1], "limit": 1, "backoff": "1s"}]
    listing = namespace.cluster.custom.list_namespaced_custom_object
    start = listing(*GROUP, namespace.name, "batchjobs")["metadata"]["resourceVersion"]
    job = slurm.job(namespace, script=script, retry=retry)
    job.shows(phase="Running")
    job.patch({"runId": "2"})
    job.shows(phase="Running")
    slurm.login.sh(f"touch {folder}/go")
    assert job.outcome() == ("Completed", 0)
    job.patch({"script": "exit 3"})
    assert job.outcome() == ("Error", 3)
    job.delete()

    versions, seen = [], []
    options = {"resource_version": start, "timeout_seconds": PATIENCE}
    for event in watch.Watch().stream(listing, *GROUP, namespace.name, "batchjobs", **options):
        versions.append(event["object"])
        if event["type"] == "DELETED":
            break
    for body, (health, state, _) in zip(versions, verdicts(namespace, versions), strict=True):
        status, view = body["status"], (body["metadata"]["generation"], health, state)
        if health == "Healthy":
            assert (status["run"], [one["exitCode"] for one in status["attempts"]]) == (2, [1, 0])
        seen += [] if seen[-1:] == [view] else [view]
    assert seen == [
        (1, "Progressing", "InProgress"),
        (2, "Progressing", "InProgress"),
        (2, "Healthy", "Current"),
        (3, "Progressing", "InProgress"),
        (3, "Degraded", "Failed"),
        (4, "Progressing", "Terminating"),
    ]


def test_each_state_of_a_backend(namespace, slurm):
    go = f"{slurm.folder()}/go"
    slow = f"until test -e {go}; do sleep 0.2; done"
    backends = {
        ("Healthy", "Ready", "Current"): slurm.backend(namespace),
        ("Degraded", "ShellFailed", "InProgress"): slurm.backend(namespace, "broken", setup="exit 1"),
        ("Progressing", "MissingReference", "InProgress"): slurm.backend(
            namespace, "early", ssh={"secretName": "later"}
        ),
        ("Progressing", "Connecting", "InProgress"): slurm.backend(namespace, "slow", setup=slow),
        ("Degraded", "LocalNotAllowed", "InProgress"): namespace.cluster_backend({"type": "slurm"}),
    }
    bodies = {}
    for expected, backend in reversed(backends.items()):
        backend.shows(expected[1])
        bodies[expected] = backend.get()
    slurm.login.sh(f"touch {go}")

    shared = namespace.cluster_backend({"type": "pod"})
    shared.shows("Ready")
    cases = [*bodies.items(), (("Healthy", "Ready", "Current"), shared.get())]
    edit = ("patch", "cbb", shared.name, "--type=merge", '--patch={"spec": {"maxJobs": 5}}', "-o", "json")
    edited = json.loads(namespace.kubectl(*edit))
    cases.append((("Progressing", "The operator has not yet seen this spec", "InProgress"), edited))
    deleted = namespace.cluster.custom.delete_cluster_custom_object(*GROUP, shared.plural, shared.name)
    cases.append((("Progressing", "Pending deletion", "Terminating"), deleted))
    for (expected, body), state in zip(cases, kstatus(namespace, [body for _, body in cases]), strict=True):
        health, message = argo_cd(body)
        assert (health, message.partition(":")[0], state) == expected


def test_the_examples_run_on_slurm_as_their_tools_apply_them(namespace, slurm):
    slurm.backend(namespace, "slurm")
    namespace.kubectl("apply", "-f", str(FOLDER / "argo-workflows/rbac.yaml"))
    account = example("argo-workflows/workflow.yaml")["spec"]["serviceAccountName"]
    as_step = f"--as=system:serviceaccount:{namespace.name}:{account}"
    can_create = ("-n", namespace.name, "auth", "can-i", "create", "batchjobs", as_step)
    eventually(lambda: namespace.cluster.control_plane.run(*can_create).returncode == 0)

    create = (STEP["resource"]["action"], as_step, "-f", "-", "-o", "jsonpath={.metadata.name}")
    name = namespace.kubectl(*create, stdin=STEP["resource"]["manifest"])
    flux = (
        "apply",
        "--server-side",
        "--field-manager=kustomize-controller",
        "-f",
        str(FOLDER / "flux/index"),
    )
    namespace.kubectl(*flux)
    namespace.apply(example("argocd/hook.yaml"))
    step, index, hook = (Job(namespace, "batchjobs", one) for one in (name, "index", "check-site"))
    for job in (step, index, hook):
        job.result()

    path = STEP["outputs"]["parameters"][0]["valueFrom"]["jsonPath"]
    assert namespace.kubectl("get", "batchjob", name, as_step, "-o", f"jsonpath={path}") == "42"
    namespace.kubectl(*flux)
    assert index.get()["metadata"]["generation"] == 1
    assert verdicts(namespace, [job.get() for job in (step, index, hook)]) == [GOOD] * 3
