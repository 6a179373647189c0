"""Each test here runs on every type of backend that runs commands, or with --backend on one's own site."""

import base64

import pytest
import yaml

from jobferry.backends.registry import CAPABILITIES, DRIVERS
from tests.conformance.systems import MATRIX, Running, System

# `make test` runs the whole suite on these, and on the others only the tests marked `essential`.
_IN_FULL = ("slurm", "pod", "awsbatch", "simulated")
_RUNNING, _IS_LAST = pytest.StashKey(), pytest.StashKey()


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


def _named(test, marker):
    return {name for mark in test.iter_markers(marker) for name in mark.args}


def _types_for(test):
    left_out = _named(test, "not_on") | ({"awsbatch", "simulated"} - _named(test, "also_on"))
    return [
        name
        for name in (DRIVERS if test.get_closest_marker("over_ssh") else CAPABILITIES)
        if name not in left_out
    ]


def _case(system, test):
    always = system.is_usual and (system.type in _IN_FULL or test.get_closest_marker("essential"))
    marks = [pytest.mark.xdist_group(str(system)), *([] if always else [pytest.mark.full])]
    return pytest.param(system, id=str(system), marks=marks)


def pytest_generate_tests(metafunc):
    if "system" in metafunc.fixturenames:
        types = _types_for(metafunc.definition)
        left_out = _named(metafunc.definition, "not_on")
        systems = [system for system in MATRIX if system.type in types and str(system) not in left_out]
        if metafunc.config.getoption("--backend"):
            systems = [System(own_site(metafunc.config)[0]["spec"]["type"])]
        metafunc.parametrize("system", [_case(one, metafunc.definition) for one in systems])


def _system_of(item):
    return getattr(item, "callspec", None) and item.callspec.params.get("system")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Put each system's tests together, so that its servers start once."""
    places = [place for place, item in enumerate(items) if _system_of(item)]
    for place, item in zip(
        places, sorted((items[n] for n in places), key=lambda one: str(_system_of(one))), strict=True
    ):
        items[place] = item


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item, nextitem):
    item.config.stash[_IS_LAST] = _system_of(item) != _system_of(nextitem)


@pytest.fixture
def running(system, shared_servers, pytestconfig):
    if _RUNNING not in pytestconfig.stash:
        pytestconfig.stash[_RUNNING] = Running(system, shared_servers)
    yield pytestconfig.stash[_RUNNING]
    if pytestconfig.stash[_IS_LAST]:
        with pytestconfig.stash[_RUNNING]:
            del pytestconfig.stash[_RUNNING]


@pytest.fixture
def servers(running):
    return running.servers


@pytest.fixture
def cluster(servers):
    return servers.cluster()


@pytest.fixture
def namespace(namespace, running):
    running.namespaces.append(namespace)
    return namespace


@pytest.fixture
def target(system, running, pytestconfig):
    return (
        system.kind.at(*own_site(pytestconfig)) if pytestconfig.getoption("--backend") else running.target()
    )


@pytest.fixture
def capabilities(system):
    return CAPABILITIES[system.type]


@pytest.fixture
def run(namespace, target):
    """Creates jobs on a backend of the target's type."""
    target.backend(namespace).shows("Ready")
    return lambda name=None, **spec: target.job(namespace, name, **spec)


@pytest.fixture
def rig(namespace, operator, target):
    return target.rig(namespace, operator)
