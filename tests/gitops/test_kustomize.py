"""The component that makes references follow the names that Kustomize gives, with kubectl's own Kustomize."""

import os
import re
from pathlib import Path

import pytest
import yaml

from tests.harness.cluster import manifest
from tests.upgrade import schemas

COMPONENT = Path(__file__).parents[2] / "manifests/kustomize"
KINDS = {"bj": "BatchJob", "cbj": "CronBatchJob", "bb": "BatchBackend", "cbb": "ClusterBatchBackend"}
# What a field names, by the end of its path.
TARGETS = {
    r"(configMap\w*)\.name": "ConfigMap",
    r"(secret\w*|imagePullSecrets\[\])\.name|secretName": "Secret",
    r"claimName": "PersistentVolumeClaim",
    r"serviceAccountName(s\[\])?": "ServiceAccount",
    r"dependsOn\[\]\.name|fromJob": "BatchJob",
    r"backend|members\[\]": "ClusterBatchBackend",
    r"(env|volumes|volumeMounts)\[\]\.name": None,
    # That claim is a tenant's, and is not in the admin's kustomization.
    r"claims\[\]\.name": None,
}


def references():
    """Each field of the CRDs that looks like a reference, with the kinds that have it and that it names."""
    for field in schemas.snapshot():
        short, _, path = field.partition("/v1.spec.")
        if short in KINDS and re.search(
            r"(\.name|Name|Names\[\]|fromJob|(^|spec\.)backend|members\[\])$", path
        ):
            (target,) = (kind for end, kind in TARGETS.items() if re.search(rf"(^|\.)({end})$", path))
            if target:
                yield KINDS[short], path, target


def nested(path, value):
    for step in reversed(path.split(".")):
        value = {step.removesuffix("[]"): [value] if step.endswith("[]") else value}
    return value


def built(folder, documents, **kustomization):
    (folder / "all.yaml").write_text(yaml.safe_dump_all(documents))
    whole = {"resources": ["all.yaml"], "components": [os.path.relpath(COMPONENT, folder)], **kustomization}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(whole))
    return folder


def output(cluster, folder):
    documents = yaml.safe_load_all(cluster.kubectl("kustomize", str(folder)))
    return {one["metadata"]["name"]: one for one in documents}


def test_every_reference_follows_a_prefix(cluster, tmp_path):
    found = list(references())
    targets = [
        manifest(kind, kind.lower(), {}) | ({} if "Batch" in kind else {"apiVersion": "v1"})
        for kind in {target for _, _, target in found}
    ]
    users = [
        manifest(kind, f"user-{number}", nested(path, target.lower()))
        for number, (kind, path, target) in enumerate(found)
    ]
    made = output(cluster, built(tmp_path, targets + users, namePrefix="x-"))
    assert len(found) > 30
    for number, (_, path, target) in enumerate(found):
        assert made[f"x-user-{number}"]["spec"] == nested(path, f"x-{target.lower()}")


@pytest.mark.parametrize("backend", ["own", "outside"])
def test_an_overlay_keeps_to_its_own_jobs_and_generated_names(cluster, tmp_path, backend):
    (base := tmp_path / "base").mkdir()
    script = {"configMapKeyRef": {"name": "code", "key": "run.sh"}}
    report = {"backend": backend, "scriptFrom": script, "inputs": [{"path": "in", "fromJob": "prep"}]}
    documents = [
        manifest("BatchBackend", "own", {"type": "simulated"}),
        manifest("BatchJob", "prep", {"command": ["true"]}),
        manifest("BatchJob", "report", report),
    ]
    built(base, documents, configMapGenerator=[{"name": "code", "literals": ["run.sh=true"]}])
    (overlay := tmp_path / "staging").mkdir()
    (overlay / "kustomization.yaml").write_text(
        "resources: [../base]\nnamePrefix: staging-\nnamespace: lab\n"
    )
    made = output(cluster, overlay)
    spec = made["staging-report"]["spec"]
    assert made[spec["scriptFrom"]["configMapKeyRef"]["name"]]["kind"] == "ConfigMap"
    expected = "staging-own" if backend == "own" else "outside"
    assert (spec["inputs"][0]["fromJob"], spec["backend"]) == ("staging-prep", expected)
