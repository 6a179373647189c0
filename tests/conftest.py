import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness.servers import Servers
from tests.targets.pod import PodTarget
from tests.targets.slurm import SlurmTarget

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Kubernetes' programs then collect garbage less often, and the tests are short of CPU rather than memory.
os.environ["GOGC"] = "400"


def pytest_addoption(parser):
    parser.addoption(
        "--backend", type=Path, help="run tests/conformance on the site that this manifest names"
    )
    parser.addoption("--many", type=int, default=30, help="the jobs in a full queue; Slurm's always has 200")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "servers" in item.fixturenames:
            item.add_marker(pytest.mark.servers)


@pytest.fixture(scope="session")
def servers():
    with Servers() as started:
        yield started


@pytest.fixture(scope="session")
def cluster(servers):
    return servers.cluster()


@pytest.fixture
def operator(servers):
    """The shared operator. A test may kill or restart it, and fails if it logs a traceback."""
    shared = servers.operator()
    process, start = shared.process, len(shared.output())
    yield shared
    log = shared.output()[start:]
    print(log)
    if shared.process is not process or not shared.running:
        shared.start()
    assert "Traceback" not in log


@pytest.fixture
def namespace(cluster, operator):
    created = cluster.namespace()
    yield created
    created.clear()


@pytest.fixture(scope="session")
def slurm(servers):
    return servers.target(SlurmTarget)


@pytest.fixture(scope="session")
def pods(servers):
    return servers.target(PodTarget)
