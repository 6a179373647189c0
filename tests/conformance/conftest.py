"""Each test here runs on every type of backend that runs commands, or with --backend on one's own site."""

import base64
import importlib

import pytest
import yaml

from jobferry.backends.registry import ABILITIES, DRIVERS


def own_site(config):
    """The backend's manifest and its key."""
    path = config.getoption("--backend")
    documents = {
        one["kind"].removeprefix("Cluster"): one for one in yaml.safe_load_all(path.read_text()) if one
    }
    if not (documents.keys() >= {"BatchBackend", "Secret"} and "ssh" in documents["BatchBackend"]["spec"]):
        raise pytest.UsageError(
            f"{path} must hold a BatchBackend with spec.ssh, and the Secret that it names"
        )
    secret = documents["Secret"]
    fields = {name: base64.b64decode(value).decode() for name, value in secret.get("data", {}).items()}
    documents["BatchBackend"]["spec"].pop("namespaceSelector", None)
    return documents["BatchBackend"], (fields | secret.get("stringData", {}))["ssh-privatekey"]


def _types_for(test):
    def named(marker):
        return {name for mark in test.iter_markers(marker) for name in mark.args}

    left_out = named("not_on") | ({"awsbatch", "simulated"} - named("also_on"))
    return [
        name
        for name in (DRIVERS if test.get_closest_marker("over_ssh") else ABILITIES)
        if name not in left_out
    ]


def pytest_generate_tests(metafunc):
    if "backend_type" in metafunc.fixturenames:
        types = _types_for(metafunc.definition)
        if metafunc.config.getoption("--backend"):
            types = [own_site(metafunc.config)[0]["spec"]["type"]]
        cases = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in types]
        metafunc.parametrize("backend_type", cases)


@pytest.fixture
def target(backend_type, servers, pytestconfig):
    kind = importlib.import_module(f"tests.targets.{backend_type}").TARGET
    return kind.at(*own_site(pytestconfig)) if pytestconfig.getoption("--backend") else servers.target(kind)


@pytest.fixture
def abilities(backend_type):
    return ABILITIES[backend_type]


@pytest.fixture
def run(namespace, target):
    """Creates jobs on a backend of the target's type."""
    target.backend(namespace).shows("Ready")
    return lambda name=None, **spec: target.job(namespace, name, **spec)


@pytest.fixture
def rig(namespace, operator, target):
    return target.rig(namespace, operator)
