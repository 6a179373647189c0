"""What the API server accepts and shows, with no operator involved."""

import json
from pathlib import Path

import pytest
import yaml

from jobferry import crds
from jobferry.api.job import BatchJob
from tests.harness.cluster import manifest
from tests.harness.waiting import eventually

RUNS = {"command": ["true"]}
SSH = {"host": "127.0.0.1", "user": "alice", "secretName": "key", "knownHosts": "127.0.0.1 ssh-ed25519 AAAA"}
OWN = {**SSH, "user": None, "credentials": "PerNamespace"}
ARC = {"url": "https://127.0.0.1/arex", "secretName": "grid"}


def dry_run(cluster, kind, spec):
    text = yaml.safe_dump(manifest(kind, "sample", spec))
    return cluster.control_plane.run("apply", "--dry-run=server", "-o", "yaml", "-f", "-", stdin=text)


def test_the_files_agree_with_the_models():
    folder = Path(__file__).parents[2] / "crds"
    found = {path.name: path.read_text() for path in folder.glob("*.yaml")}
    assert found == crds.files(), "run make generated"


def test_every_field_has_a_description():
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description") and name != "metadata":
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    for crd in crds.definitions():
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert schema["properties"]["spec"]["properties"]
        assert list(undescribed(schema, crd["metadata"]["name"])) == []


@pytest.mark.parametrize(
    ("spec", "field", "example"),
    [
        ({**RUNS, "script": "true"}, "spec.script", "command: [echo, hello]"),
        ({}, "spec.command", "command: [echo, hello]"),
        ({"command": [""]}, "spec.command", "command: [echo, hello]"),
        ({**RUNS, "resources": {"memory": "8GB"}}, "spec.resources.memory", "8Gi"),
        ({**RUNS, "resources": {"memory": 8}}, "spec.resources.memory", "8Gi"),
        ({**RUNS, "resources": {"memory": "512m"}}, "spec.resources.memory", "512Mi"),
        ({**RUNS, "resources": {"disk": "1.2.3Gi"}}, "spec.resources.disk", "8Gi"),
        ({**RUNS, "resources": {"cpu": "four"}}, "spec.resources.cpu", "500m"),
        ({**RUNS, "resources": {"cpu": 0}}, "spec.resources.cpu", "greater than 0"),
        ({**RUNS, "timeLimit": "soon"}, "spec.timeLimit", "1h30m"),
        ({**RUNS, "timeLimit": "01:30:00"}, "spec.timeLimit", "1h30m"),
        ({**RUNS, "timeLimit": "0s"}, "spec.timeLimit", "1h30m"),
        ({**RUNS, "env": [{"name": "A-B"}]}, "spec.env[0].name", "MY_VAR"),
        ({**RUNS, "env": [{"name": "JOBFERRY_NAME"}]}, "spec.env[0]", "MY_VAR"),
        ({**RUNS, "env": [{"name": "A", "value": "a\0b"}]}, "spec.env[0].value", "without a NUL"),
        ({"command": ["echo", "a\0b"]}, "spec.command[1]", "without a NUL"),
        ({"script": "a\0b"}, "spec.script", "without a NUL"),
        ({"script": "x" * 2**17}, "spec.script", "131071"),
        ({**RUNS, "queue": "a\n#SBATCH --wait"}, "spec.queue", "such as main"),
        ({**RUNS, "account": "--wrap=id"}, "spec.account", "such as main"),
        ({**RUNS, "pod": {"hostNetwork": True}}, "spec.pod.hostNetwork", "unknown field"),
        (
            {**RUNS, "pod": {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}},
            "hostPath",
            "unknown field",
        ),
    ],
)
def test_a_job_that_cannot_be_right_is_refused_with_the_field_and_an_example(cluster, spec, field, example):
    done = dry_run(cluster, "BatchJob", spec)
    assert done.returncode != 0
    assert field in done.stderr
    assert example in done.stderr


@pytest.mark.parametrize(
    ("kind", "spec", "advice"),
    [
        ("BatchBackend", {"type": "slurm"}, "only a ClusterBatchBackend may run commands"),
        ("BatchBackend", {"type": "slurm", "ssh": {**SSH, "knownHosts": ""}}, "spec.ssh.knownHosts"),
        ("BatchBackend", {"type": "slurm", "ssh": OWN}, "PerNamespace only on a ClusterBatchBackend"),
        ("ClusterBatchBackend", {"type": "slurm", "ssh": {**OWN, "user": "alice"}}, "spec.ssh.user"),
        (
            "ClusterBatchBackend",
            {"type": "slurm", "ssh": {**OWN, "secretName": None}},
            "secretName: hpc-login",
        ),
        ("BatchBackend", {"type": "slurm", "ssh": {**SSH, "user": None}}, "user: alice"),
        (
            "BatchBackend",
            {"type": "slurm", "ssh": {**SSH, "jumpHosts": [{**SSH, "user": None}]}},
            "each needs a user",
        ),
        ("BatchBackend", {"type": "shell", "ssh": {**SSH, "alternateHosts": ["b"]}}, "a queue of its own"),
        ("BatchBackend", {"type": "slurm", "ssh": {**SSH, "alternateHosts": ["me@b"]}}, "login2:2222"),
        ("BatchBackend", {"type": "slurm", "ssh": SSH, "slurm": {"cluster": "a,b"}}, "one name"),
        ("BatchBackend", {"type": "slurm", "ssh": SSH, "slurm": {"cluster": "All"}}, "must name one cluster"),
        ("BatchBackend", {"type": "pod", "allowPrivileged": True}, "only on a ClusterBatchBackend"),
        ("BatchBackend", {"type": "pod", "pod": {"capabilities": ["SYS_ADMIN"]}}, "only from a Cluster"),
        ("ClusterBatchBackend", {"type": "slurm", "allowPrivileged": True}, "only with type: pod"),
        ("ClusterBatchBackend", {"type": "pod", "ssh": SSH}, "for a batch system"),
        ("BatchBackend", {"type": "arc"}, "such as arc: {url"),
        ("BatchBackend", {"type": "arc", "arc": ARC, "ssh": SSH}, "takes none of ssh"),
        ("BatchBackend", {"type": "arc", "arc": {**ARC, "url": "http://127.0.0.1"}}, "may use plain http"),
        (
            "BatchBackend",
            {"type": "arc", "arc": {**ARC, "url": "https://me:pw@127.0.0.1"}},
            "an address such as",
        ),
        ("BatchBackend", {"type": "awsbatch", "awsbatch": {"region": "eu-west-1"}}, "operator's identity"),
        (
            "BatchBackend",
            {
                "type": "awsbatch",
                "awsbatch": {"region": "eu-west-1", "secretName": "a", "assignPublicIp": True},
            },
            "needs platform: FARGATE",
        ),
        ("BatchBackend", {"type": "pool", "pool": {"members": ["a"]}, "maxJobs": 1}, "takes none of"),
        ("BatchBackend", {"type": "pod", "pool": {"members": ["a"]}}, "only for type: pool"),
    ],
)
def test_a_backend_that_asks_too_much_is_refused(cluster, kind, spec, advice):
    done = dry_run(cluster, kind, spec)
    assert done.returncode != 0
    assert advice in done.stderr


@pytest.mark.parametrize(
    "settings",
    [
        {"resources": {"cpu": 0.5, "memory": "1.5Gi", "disk": 20_000_000_000}},
        {"resources": {"cpu": "500m", "memory": "1G"}, "timeLimit": "1d12h"},
        {"resources": {"cpu": 4}, "queue": "", "backend": ""},
    ],
)
def test_what_is_accepted_is_stored_as_written_and_fits_the_model(cluster, settings):
    done = dry_run(cluster, "BatchJob", RUNS | settings)
    assert done.returncode == 0, done.stderr
    stored = yaml.safe_load(done.stdout)
    assert stored["spec"] == RUNS | settings
    assert BatchJob.model_validate(stored).spec.resources.to_json() == settings["resources"]


def test_explain_describes_a_field(cluster):
    # The API server publishes a new CRD's schema a moment after it serves the kind.
    eventually(lambda: b"timeLimit" in (cluster.control_plane.get("/openapi/v3/apis/jobferry.dev/v1") or b""))
    assert "DeadlineExceeded" in cluster.kubectl("explain", "bj.spec.timeLimit")


def test_an_immutable_job_can_only_be_steered(cluster):
    namespace = cluster.namespace()
    spec = RUNS | {"immutable": True, "suspend": True, "backend": "absent", "resources": {"cpu": 1}}
    namespace.apply(manifest("BatchJob", "fixed", spec))

    def refusal(edit):
        patch = ("patch", "bj", "fixed", "--type=merge", "--dry-run=server", "-p", json.dumps({"spec": edit}))
        return cluster.control_plane.run("-n", namespace.name, *patch).stderr

    edits = [{"immutable": None}, {"runId": "2"}, {"retry": [{"limit": 1}]}, {"resources": {"cpu": 2}}]
    assert ["the job is immutable" in refusal(edit) for edit in edits] == [True] * len(edits)
    assert refusal({"suspend": False, "cancel": True, "deletionPolicy": "Delete"}) == ""
    namespace.kubectl("delete", "bj", "fixed", "--wait=false")
