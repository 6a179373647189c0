"""The node runs pods with containerd 2, which Debian 12 and 13 do not have."""

import shutil

import pytest

from jobferry import sandbox
from jobferry.sandbox import commands, debian
from jobferry.sandbox.control_plane import ControlPlane
from jobferry.sandbox.node import IMAGE, Node
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.servers, pytest.mark.full]


class NodeWithContainerd2(Node):
    def _unpack(self):
        programs = super()._unpack()
        newer = debian.unpack_release("containerd", "sid", ["containerd"], self.directory / "newer")
        for program in newer.root.glob("usr/bin/*"):
            shutil.move(program, programs.root / "usr/bin" / program.name)
        self.version = commands.output(["containerd", "--version"], programs.env).split()[2]
        return programs


def test_a_pod_runs():
    with (
        sandbox.workspace() as directory,
        ControlPlane(directory) as cluster,
        NodeWithContainerd2(cluster) as node,
    ):
        assert node.version.startswith("2.")
        created = cluster.run("run", "one", f"--image={IMAGE}", "--restart=Never", "--", "echo", "Hello")
        assert created.returncode == 0, created.stderr
        eventually(
            lambda: cluster.run("logs", "one").stdout == "Hello\n",
            what=lambda: cluster.run("describe", "pod", "one").stdout,
        )
