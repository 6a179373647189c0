import pytest

from jobferry import Client
from tests.harness.cli import Cli


@pytest.fixture
def cli(namespace, tmp_path):
    """As a user who has rights in the test's namespace only, and none to its Secrets."""
    return Cli.of_account(namespace, tmp_path)


@pytest.fixture
def client(cli, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cli.kubeconfig))
    with Client() as client:
        yield client


@pytest.fixture
def site(namespace, slurm):
    slurm.backend(namespace).shows("Ready")
    return slurm


@pytest.fixture
def project(tmp_path):
    """Fills a folder with files, by path, and gives that folder."""

    def make(files, name="project"):
        for path, content in files.items():
            (file := tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return make
