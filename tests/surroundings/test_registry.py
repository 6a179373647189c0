"""Apptainer pulls a job's image from a real registry."""

import hashlib
import re

import pytest

from tests.servers.registry import Registry

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("staging")]
PATIENCE = 240


@pytest.fixture(scope="module")
def registry(servers):
    with Registry(servers.directory) as started:
        yield started


@pytest.fixture
def site(servers, namespace, slurm):
    setup = f"export APPTAINER_NO_HTTPS=1 JOBFERRY_RETRY_PAUSES=0 PATH=$PATH:{servers.apptainer().parent}"
    # /dev/fuse is root's here, so the image cannot be mounted.
    slurm.backend(namespace, setup=setup, apptainer={"args": ["--unsquash"]})
    return slurm


def test_an_account_pulls_once_and_a_rerun_follows_a_moved_tag(namespace, site, registry, tmp_path):
    def publish(version):
        (tmp_path / "version").write_text(f"{version}\n")
        return registry.push("tool:stable", {"version": tmp_path / "version"})

    def downloads():
        return re.findall(r'"GET /v2/tool/blobs/(\S+)', registry.requests())

    job = site.job(namespace, image=publish("one"), command=["cat", "/version"], array={"count": 2})
    assert job.outcome(PATIENCE) == ("Completed", 0)
    assert site.outputs(job) == ["one", "one"]
    # The image's configuration and its layer.
    assert len(downloads()) == 2

    array = {"count": 2, "pack": {}}
    other = site.job(namespace, image=job.get()["spec"]["image"], command=["cat", "/version"], array=array)
    assert (other.outcome(PATIENCE), site.outputs(other), len(downloads())) == (
        ("Completed", 0),
        ["one", "one"],
        2,
    )

    publish("two")
    job.patch({"runId": "again"})
    assert job.outcome(PATIENCE) == ("Completed", 0)
    assert site.outputs(job).count("two") == 2
    # Each version takes room once, and the cache has only the latest.
    cache = hashlib.sha256(f"docker://{job.get()['spec']['image']}".encode()).hexdigest()[:16]
    links = site.login.sh(f"cd ~/.jobferry && stat -c %h images/{cache}/cache/*/*").split()
    assert links == ["2"]


def test_a_missing_tag_fails_in_the_registrys_words(namespace, site, registry):
    image = registry.push("other:present").replace(":present", ":absent")
    job = site.job(namespace, image=image, command=["true"])
    assert job.outcome(PATIENCE) == ("StagingFailed", 255)
    message = job.status["message"]
    assert f"cannot pull the image docker://{image}: " in message
    assert "manifest unknown" in message
