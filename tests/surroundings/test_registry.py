"""Apptainer pulls a job's image from a real registry."""

import hashlib
import re

import pytest

from tests.harness.waiting import eventually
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


def test_a_row_sets_the_variables_that_apptainer_keeps_for_itself(namespace, site, registry):
    rows = [{"UID": "s1", "GID": "a b"}, {"UID": "s2", "GID": "$c"}]
    env = [{"name": "PWD", "value": "word"}]
    job = site.job(namespace, image=registry.push("plain:1"), command=["env"], env=env, array={"items": rows})

    assert job.outcome(PATIENCE) == ("Completed", 0)
    seen = sorted(re.findall("^(?:UID|GID|PWD)=(.*)", "\n".join(site.outputs(job)), re.MULTILINE))
    assert seen == ["$c", "a b", "s1", "s2", "word", "word"]


def test_a_job_that_is_cancelled_in_a_pull_keeps_no_other_waiting(namespace, slurm):
    folder = slurm.folder()
    slurm.login.sh(
        f"cd {folder} && printf '#!/bin/sh\\ntouch {folder}/pulls; exec sleep 600' >slow && chmod +x slow"
    )
    slurm.backend(namespace, workRoot=f"{folder}/root", apptainer={"program": f"{folder}/slow"})
    locks = f"find {folder}/root/images -name '*.lock'"
    job = slurm.job(namespace, image="tool:1", command=["true"])
    eventually(lambda: "pulls" in slurm.login.sh(f"ls {folder}"))
    assert slurm.login.sh(locks)

    job.patch({"cancel": True})

    assert (job.outcome()[0], slurm.login.sh(locks)) == ("Cancelled", "")
