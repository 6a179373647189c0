"""The JSON Schemas, found as the documented kubeconform command would find them."""

import functools
import json
import re
import shlex

import pytest
import yaml
from jsonschema import Draft7Validator

from jobferry import json_schemas
from tests import manual
from tests.gitops.examples import ROOT, STEP
from tests.harness.cluster import manifest

PAGE = (ROOT / "docs/guides/gitops/schemas.md").read_text()
LOCATION = re.search(r"-schema-location '(.*)'", PAGE)[1]


@functools.cache
def validator(api_version, kind):
    group, version = api_version.split("/")
    values = {"Group": group, "ResourceKind": kind.lower(), "ResourceAPIVersion": version}
    path = re.sub(r"{{\.(\w+)}}", lambda found: values[found[1]], LOCATION)
    schema = json.loads((ROOT / path).read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def problems(*documents):
    return "\n".join(
        f"/{'/'.join(map(str, error.path))}: {error.message}"
        for document in documents
        for error in validator(document["apiVersion"], document["kind"]).iter_errors(document)
    )


def job(**spec):
    return manifest("BatchJob", "sample", {"command": ["true"], **spec})


def test_the_files_agree_with_the_crds():
    folder = ROOT / "schemas"
    found = {str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/*")}
    assert found == json_schemas.files(), "run make generated"


def test_every_example_passes():
    texts = [STEP["resource"]["manifest"]]
    for folder in ("examples", "gitops"):
        texts += [path.read_text() for path in ROOT.glob(f"manifests/{folder}/**/*.yaml")]
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        texts += manual.examples(page)
    documents = (document for text in texts for document in yaml.safe_load_all(text))
    ours = [document for document in documents if document.get("apiVersion") == "jobferry.dev/v1"]
    assert {document["kind"] for document in ours} >= {"BatchJob", "BatchBackend", "ClusterBatchBackend"}
    assert problems(*ours) == ""


def test_the_documented_command_reads_no_document_without_a_kind():
    """kubeconform exits with 1 on such a document, and -ignore-missing-schemas does not change that."""
    words = shlex.split(re.search(r"```sh\n(kubeconform.*?)```", PAGE, re.DOTALL)[1].replace("\\\n", ""))
    ignored = words[words.index("-ignore-filename-pattern") + 1]
    files = [path for path in (ROOT / words[-1]).rglob("*") if path.suffix in (".yaml", ".yml", ".json")]
    read = [path for path in files if not re.search(ignored, str(path))]
    assert {path.name for path in files if path not in read} == {"kustomization.yaml"}
    for path in read:
        assert all({"apiVersion", "kind"} <= one.keys() for one in yaml.safe_load_all(path.read_text())), path


def test_what_the_api_server_takes_and_gives_back_passes(namespace):
    specs = [
        {"resources": {"cpu": 0.5, "memory": 2**30}},
        {"resources": {"cpu": "500m", "memory": "1.5Gi"}, "timeLimit": "1d2h"},
        {"env": None, "updatePolicy": None, "backend": ""},
    ]
    given = [job(**spec) for spec in specs]
    jobs = [namespace.job(document["spec"]) for document in given]
    backend = namespace.backend({"type": "pod"})
    for one in (*jobs, backend):
        one.until(lambda status: status["conditions"])
    assert problems(*given, *(one.get() for one in (*jobs, backend))) == ""


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (job(timelimit="1h"), "timelimit"),
        (job(resources={"memroy": "1Gi"}), "memroy"),
        (job(env=[{"name": "A", "vaule": "1"}]), "vaule"),
        (job() | {"metadata": {"name": "sample", "annotation": {}}}, "annotation"),
        (job() | {"backend": "slurm"}, "backend"),
        (job(command="true"), "/spec/command"),
        (job(updatePolicy="wait"), "/spec/updatePolicy"),
        (job(timeLimit="01:30:00"), "/spec/timeLimit"),
        (job(resources={"memory": "8GB"}), "/spec/resources/memory"),
        (job(resources={"cpu": 0}), "/spec/resources/cpu"),
        (job(resources={"cpu": True}), "/spec/resources/cpu"),
        (manifest("BatchBackend", "sample", {"type": "slrum"}), "/spec/type"),
        (manifest("BatchBackend", "sample", {"type": None}), "/spec/type"),
        (manifest("BatchBackend", "sample", {"type": "pod", "namespaceSelector": {}}), "namespaceSelector"),
        (manifest("JobAccess", "sample", {"job": "a", "jbo": "a"}), "jbo"),
    ],
)
def test_a_mistake_is_refused_by_name(document, named):
    assert named in problems(document)
