import pytest

from tests.harness.pods import Site


@pytest.fixture(scope="session")
def node_site(servers):
    return servers.enter_context(Site(servers))


@pytest.fixture
def node(node_site, namespace, operator, slurm):
    operator.start(*node_site.flags)
    made = node_site.node(namespace, slurm)
    yield made
    if not operator.running:
        operator.start(*node_site.flags)
    made.clear()
    made.backend.delete()
    nodes = namespace.cluster.control_plane
    namespace.wait(lambda: not nodes.get(f"/api/v1/nodes/{made.name}"))
