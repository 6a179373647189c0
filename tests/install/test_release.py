"""`make release`, and the workflows that would publish it."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from jobferry.sandbox import commands, conda, debian
from jobferry.sandbox.control_plane import ControlPlane
from jobferry.sandbox.directories import make_directory
from jobferry.sandbox.node import Node
from tests.harness.cluster import Cluster
from tests.harness.servers import Servers
from tests.install import image
from tests.install.chart import ROOT, helm
from tests.install.test_manifests import by_name
from tests.install.test_running import HOME, slurm_backend

pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.servers]

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
WHEEL = f"jobferry-{VERSION}-py3-none-any.whl"


def build(into, *options):
    argv = [sys.executable, ROOT / ".ci/release.py", "--image=localhost/jobferry", f"--into={into}", *options]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    done = build(folder := tmp_path_factory.mktemp("release"), f"--tag=v{VERSION}")
    assert done.returncode == 0, done.stderr
    return folder / VERSION


def test_its_files_have_one_version_and_true_checksums(release, cluster, tmp_path):
    names = ["install.yaml", WHEEL, f"jobferry-{VERSION}.cdx.json", f"jobferry-{VERSION}.tgz"]
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=release, text=True)
    assert checked.splitlines() == [f"{name}: OK" for name in names]
    chart = yaml.safe_load(helm("show", "chart", release / names[3]).stdout)
    text = (release / names[2]).read_text()
    bill = json.loads(text)
    assert {chart["version"], chart["appVersion"], bill["metadata"]["component"]["version"]} == {VERSION}
    listed = {f"{one['name']}=={one['version']}" for one in bill["components"]}
    assert {line for line in (ROOT / "constraints.txt").read_text().split() if "kopf" in line} < listed
    assert "file://" not in text
    assert by_name((release / "install.yaml").read_text()) == by_name(
        cluster.kubectl("kustomize", ROOT / "manifests")
    )
    assert "pyproject.toml has version" in build(tmp_path, "--tag=v0").stderr


@pytest.mark.timeout(1200)
def test_a_job_runs_from_its_files_outside_the_checkout(release, slurm, tmp_path):
    files = shutil.copytree(release, tmp_path / "downloaded")
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    pip = [sys.executable, "-m", "pip", "-qq", "--python", tmp_path / "env/bin/python"]
    subprocess.check_call([*pip, "install", "--no-compile", files / WHEEL])
    with Servers() as own:
        cluster = Cluster(own.enter_context(ControlPlane(own.directory)))
        node = own.enter_context(Node(cluster.control_plane))
        node.import_image(image.built())
        node.expose(slurm.login.ssh["port"])
        cluster.kubectl("apply", "--server-side", "-f", files / "install.yaml")
        cluster.kubectl(HOME, "rollout", "status", "deployment/jobferry", "--timeout=300s")
        namespace = cluster.namespace()
        slurm_backend(slurm, namespace)
        run = [
            tmp_path / "env/bin/jobferry",
            "run",
            "-n",
            namespace.name,
            "--backend=site",
            "--",
            "echo",
            "hello",
        ]
        env = {"KUBECONFIG": str(cluster.control_plane.kubeconfig)}
        assert subprocess.check_output(run, cwd=files, env=env, text=True) == "hello\n"


def test_the_workflows_pass_actionlint(servers):
    shellcheck = debian.unpack(
        "shellcheck", ["shellcheck"], make_directory(servers.directory / "lint") / "programs"
    )
    actionlint = conda.install("actionlint", ["actionlint"]) / "actionlint"
    workflows = sorted(ROOT.glob(".github/workflows/*.yaml"))
    done = commands.run(
        [actionlint, f"-shellcheck={shellcheck.program('shellcheck')}", *workflows], shellcheck.env
    )
    assert (done.returncode, done.stdout, bool(workflows)) == (0, "", True)
