import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.targets.pod import PodTarget
from tests.targets.slurm import SlurmTarget

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Kubernetes' programs then collect garbage less often, and the tests are short of CPU rather than memory.
os.environ["GOGC"] = "400"

# Here, `make test` leaves the tests that start servers to `make test-full`.
FULL_ONLY = (
    "board/test_answers.py",
    "board/test_page.py",
    "cli/test_access.py",
    "cli/test_commands.py::test_an_array",
    "cli/test_commands.py::test_doctor",
    "cli/test_credentials.py",
    "cli/test_platform.py::test_usage",
    "client/test_executor.py::test_a_",
    "client/test_executor.py::test_ctrl_c",
    "cluster/test_campaign_example.py",
    "cluster/test_files.py",
    "cluster/test_host.py",
    "cluster/test_htcondor.py",
    "cluster/test_install.py",
    "cluster/test_pbs_without_history.py",
    "cluster/test_pods.py::test_staging",
    "cluster/test_replicas.py",
    "cluster/test_services.py",
    "cluster/test_sge.py",
    "cluster/test_slurm_releases.py",
    "conversion/",
    "gitops/",
    "install/",
    "sandbox/",
    "sites/test_accounts.py::test_a_job_runs_whatever",
    "sites/test_connect.py",
    "sites/test_login.py",
    "sites/test_login_nodes.py",
    "sites/test_operator.py",
    "sites/test_teams.py",
    "soak/",
    "staging/",
    "surroundings/",
    "test_examples.py::test_the_demo_shows",
    "virtual_nodes/",
)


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
        if item.get_closest_marker("servers") and item.nodeid.removeprefix("tests/").startswith(FULL_ONLY):
            item.add_marker(pytest.mark.full)


@pytest.fixture(scope="session")
def shared_servers():
    with Servers() as started:
        yield started


@pytest.fixture(scope="session")
def servers(shared_servers):
    """The conformance suite replaces these for a system that needs a cluster of its own."""
    return shared_servers


@pytest.fixture(scope="session")
def cluster(servers):
    return servers.cluster()


@pytest.fixture
def operator(servers):
    """The shared operator. A test may kill or restart it, and fails if it logs a traceback."""
    shared = servers.operator()
    start = len(shared.output())
    yield shared
    log = shared.output()[start:]
    print(log)
    shared.restore()
    assert "Traceback" not in log


@pytest.fixture
def namespace(cluster, operator):
    """A namespace of the test's own. Its jobs are gone before the next test begins."""
    created = cluster.namespace()
    yield created
    created.clear()
    operator.restore()
    eventually(lambda: not created.statuses() or created.has_a_broken_backend(), what=created.statuses)


@pytest.fixture(scope="session")
def slurm(servers):
    return servers.target(SlurmTarget)


@pytest.fixture(scope="session")
def pods(servers):
    return servers.target(PodTarget)
