"""What a pod becomes, what is refused, and the times of a log's lines."""

import subprocess
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.api.backend import ClusterBatchBackend
from jobferry.api.container import Container
from jobferry.api.job import JobSpec
from jobferry.errors import Refusal
from jobferry.jobscript import container
from jobferry.plan import expansion
from jobferry.virtual_nodes import accepted, jobs
from jobferry.virtual_nodes.log_lines import Stamper, Times
from tests.harness.pods import SHARED, pod_spec

SSH = {"host": "hpc", "user": "lab", "secretName": "key", "knownHosts": "hpc ssh-ed25519 AAAA"}
TEXT = st.text(st.characters(exclude_characters="\0", codec="utf-8"), max_size=30)


def pod(own=None, annotations=None, **spec):
    metadata = {"name": "a", "namespace": "lab", "uid": "1", "annotations": annotations or {}}
    return {"metadata": metadata, "spec": pod_spec("tool:1", "true", own, **spec)}


def job(body, *claims):
    spec = {"type": "slurm", "ssh": SSH, "virtualNode": {"claims": [*claims]}}
    backend = ClusterBatchBackend.model_validate({"metadata": {"name": "site"}, "spec": spec})
    made = jobs.batch_job(body, backend, {})["spec"]
    JobSpec.model_validate(made)
    return made


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (pod(initContainers=[{"name": "b"}]), "spec.initContainers"),
        (pod(restartPolicy="OnFailure"), "spec.restartPolicy"),
        (pod(imagePullSecrets=[{"name": "b"}]), "spec.imagePullSecrets"),
        (pod(ofALaterRelease=1), "spec.ofALaterRelease"),
        (pod({"livenessProbe": {"exec": {}}}), "spec.containers[0].livenessProbe"),
        (
            pod({"resources": {"limits": {"hugepages-2Mi": "2Mi"}}}),
            "spec.containers[0].resources.limits.huge",
        ),
        (pod({"securityContext": {"capabilities": {"add": ["NET_RAW"]}}}), "spec.containers[0].securityC"),
        (pod(securityContext={"runAsUser": 0}), "spec.securityContext.runAsUser"),
        (
            pod(volumes=[{"name": "t", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]),
            "spec.volumes[0].projected.sources[0].serviceAccountToken",
        ),
    ],
)
def test_a_field_that_cannot_be_honoured_is_named(body, field):
    assert [one[: len(field)] for one in accepted.refused(body)] == [field]


def test_resources_and_the_shorter_of_two_time_limits_are_asked_for():
    resources = {"requests": {"cpu": "250m", "memory": "1G"}, "limits": {"cpu": "2", "nvidia.com/gpu": "2"}}
    notes = {"jobferry.dev/time-limit": "2h", "jobferry.dev/account": "lab", "jobferry.dev/gpu-model": "a100"}
    made = job(pod({"resources": resources}, notes, activeDeadlineSeconds=600))
    assert made["resources"] == {"cpu": "2000m", "memory": "954Mi", "gpu": 2, "gpuModel": "a100"}
    assert (made["timeLimit"], made["account"]) == ("10m", "lab")
    assert job(pod(None, notes, activeDeadlineSeconds=99999))["timeLimit"] == "2h"


def test_a_claim_gets_only_the_folder_of_its_own_namespace():
    body = pod({"volumeMounts": [{"name": "shared", "mountPath": "/data"}]}, volumes=[SHARED])
    own, other = ({"namespace": name, "name": "shared", "path": f"/{name}"} for name in ("lab", "other"))
    assert job(body, other, own)["container"]["mounts"][0] == {"mountPath": "/data", "source": "/lab"}
    with pytest.raises(Refusal, match="gives it no folder"):
        job(body, other)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$$(A) $$$(A)", "$(A) $1"),
        ("$(NONE) $(A $A $", "$(NONE) $(A $A $"),
        ("$(B)", "$(A)"),
        ("$(A$(A))", "$(A$(A))"),
        ("$()", "$()"),
    ],
)
def test_variables_expand_as_in_kubernetes(text, result):
    assert expansion.expanded(text, {"A": "1", "B": "$(A)"}) == result


@given(st.text("$()A ", max_size=20))
def test_text_with_each_dollar_doubled_comes_through_unchanged(text):
    assert expansion.expanded(text.replace("$", "$$"), {"A": "1"}) == text


@given(TEXT, st.text("ab $`'\"*;,:\\-", min_size=1, max_size=8))
def test_a_files_text_and_name_stay_text(tmp_path_factory, text, name):
    folder = tmp_path_factory.mktemp("work")
    settings = Container.model_validate({"files": [{"path": name, "text": text}]})
    script = "\n".join(["jf_fail() { exit 9; }", *container.lines(settings)])
    subprocess.run(
        ["sh", "-c", script], cwd=folder, env={"JOBFERRY_SCRATCH": f"{folder}-scratch"}, check=True
    )
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == {name: text.encode()}


@given(
    st.lists(st.sampled_from([b"a", b"bc\n", b"\n", b"\xff"]), max_size=30).map(b"".join),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 90)), max_size=8),
    st.integers(1, 9),
)
def test_timestamps_never_go_back_and_change_no_line(log, notes, step):
    times = Times()
    times.add(b"".join(b"%d %d\n" % note for note in notes) + b"torn")
    stamper = Stamper(times)
    stamped = b"".join(stamper.stamped(log[at : at + step], at, 50) for at in range(0, len(log), step))
    lines = [line.split(b" ", 1) for line in stamped.splitlines(keepends=True)]
    moments = [datetime.fromisoformat(time.decode()) for time, _ in lines]
    assert (b"".join(text for _, text in lines), moments) == (log, sorted(moments))
