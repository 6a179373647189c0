"""The sandbox on machines unlike this one. Each is a Debian root, whose changes are thrown away."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jobferry import sandbox
from jobferry.sandbox import cache, commands, debian
from jobferry.sandbox.directories import make_directory
from tests.servers import debian_root, vm

pytestmark = [
    pytest.mark.servers,
    pytest.mark.full,
    pytest.mark.xdist_group("other-machines"),
    pytest.mark.timeout(1800),
]

REPOSITORY = Path(__file__).parents[2]
# What try_slurm.py needs.
PYTHON = ["python3-psutil", "python3-rich", "python3-asyncssh"]
RIVALS = [
    *("gridengine-master", "gridengine-exec", "gridengine-client"),
    *("slurm-wlm", "slurmdbd", "openssh-server", "mariadb-server", "containerd", "chromium"),
]
# As Debian's installer writes it.
HOSTS = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
AS_NOBODY = "setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/tmp"
WORKS = {"job": ["jobferry", "COMPLETED"], "hungry job": "OUT_OF_MEMORY", "listening": ["127.0.0.1"]}


def run(argv, **env):
    """The output of a command that has to succeed. It keeps this machine's proxies and certificates."""
    own = ("PYTHONPATH", "JOBFERRY_CACHE", "XDG_CACHE_HOME", "TMPDIR", "MAKEFLAGS", "MAKELEVEL")
    kept = {name: value for name, value in os.environ.items() if name not in own}
    done = subprocess.run(
        argv,
        env={**kept, "PATH": commands.SYSTEM_PATH, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def cache_of(root):
    """A root has a cache of its own, since what is unpacked depends on what is installed."""
    return make_directory(cache.root() / f"cache-of-{root.path.name}")


@pytest.fixture(scope="module")
def offline():
    """Makes the start of a command line that has no network but loopback, with these further addresses."""
    with sandbox.workspace() as directory:
        busybox = debian.unpack("busybox", ["busybox-static"], directory / "busybox").program("busybox")

        def prefix(*addresses):
            steps = ["link set lo up", *(f"address add {address} dev lo" for address in addresses)]
            script = "\n".join(f"{busybox} ip {step}" for step in steps)
            return ["unshare", "--net", *commands.after_script(script)]

        yield prefix


class Trixie:
    """Debian 13 with try_slurm.py."""

    def __init__(self, directory):
        self.root = debian_root.cached("trixie", PYTHON)
        self.shared = [directory, cache_of(self.root)]
        shutil.copytree(REPOSITORY / "operator/jobferry", directory / "jobferry")
        shutil.copy(Path(__file__).with_name("try_slurm.py"), directory)
        commands.output(["chmod", "-R", "a+rX", directory])
        self.root.output("python3", "-m", "compileall", directory / "jobferry/sandbox", share=self.shared)

    def script(self, options="", user=""):
        directory, own_cache = self.shared
        return f"""
            printf '{HOSTS}' >/etc/hosts
            mount --bind {own_cache} /mnt
            JOBFERRY_CACHE=/mnt PYTHONPATH={directory} {user} python3 {directory}/try_slurm.py {options}
        """

    def try_slurm(self, options="", user="", prefix=()):
        argv = self.root.argv("sh", "-ec", self.script(options, user), share=self.shared)
        return json.loads(run([*prefix, *argv]).splitlines()[-1])


@pytest.fixture(scope="module")
def trixie():
    with sandbox.workspace() as directory:
        yield Trixie(directory)


@pytest.fixture(scope="module")
def online(trixie):
    """What a first run saw. It fills the cache."""
    return trixie.try_slurm("--accounting")


def test_slurm_runs_with_accounting_on_debian_13(online):
    assert online == {**WORKS, "version": online["version"], "sacct": ["COMPLETED"]}
    assert " 24.11." in online["version"]


@pytest.mark.parametrize("addresses", [(), ("fd00::1/64",)], ids=["no-address", "only-ipv6"])
def test_slurm_runs_offline_as_root(trixie, online, offline, addresses):
    assert trixie.try_slurm("--accounting", prefix=offline(*addresses)) == online


def test_slurm_runs_offline_without_root(trixie, online, offline):
    seen = trixie.try_slurm(user=AS_NOBODY, prefix=offline())
    assert seen == {"version": online["version"], "job": ["nobody", "COMPLETED"], "listening": ["127.0.0.1"]}


def test_a_new_user_on_the_machine_breaks_no_login(trixie, online):
    assert trixie.try_slurm("--meanwhile 'useradd newcomer'") == {**WORKS, "version": online["version"]}


def test_slurm_runs_under_cgroup_v2_and_as_root_enforces_memory(trixie, online):
    script = f"stat -f -c %T /sys/fs/cgroup\n{trixie.script()}\n{trixie.script(user=AS_NOBODY)}"
    done = vm.run(trixie.root, script, share=trixie.shared, patience=900)
    assert done.returncode == 0, done.stdout
    hierarchy, as_root, as_nobody = done.stdout.splitlines()
    assert hierarchy == "cgroup2fs"
    assert json.loads(as_root) == {**WORKS, "version": online["version"]}
    assert json.loads(as_nobody)["job"] == ["nobody", "COMPLETED"]


def test_make_demo_shows_every_part_on_a_fresh_debian_13_and_again_offline(offline):
    with sandbox.workspace() as directory:
        root = debian_root.cached("trixie").copy(directory / "root")
        root.install(["make", "python3"])
        checkout = make_directory(root.path / "root/jobferry")
        for name in ("Makefile", "pyproject.toml", "constraints.txt", "README.md", "operator", "manifests"):
            commands.output(["cp", "--recursive", REPOSITORY / name, checkout])
        if Path("/etc/pip.conf").exists():
            shutil.copy("/etc/pip.conf", root.path / "etc")
        # A Debian 13 that has booted keeps /tmp in memory, and a container does not.
        in_memory = commands.after_script("mount -t tmpfs -o nosuid,nodev tmpfs /tmp")
        demo = ("sh", "-c", "cd /root/jobferry && make demo")
        for argv in (root.argv(*demo), [*offline(), *root.argv(*in_memory, *demo)]):
            output = run(argv)
            assert output.splitlines()[-1] == "Every job ended as expected.", output
            assert "Slurm job 1 ended on node1: COMPLETED" in output
            assert "ended on localhost: Succeeded" in output


def test_the_servers_start_beside_the_same_packages_installed():
    # This machine's release, so that this Python runs there.
    root = debian_root.cached(debian.host_release(), ["python3", *RIVALS])
    tests = [
        "tests/test_examples.py::test_the_demo_shows_each_kind_of_ending",
        "tests/cluster/test_backends.py::test_a_login_without_the_scheduler_says_so",
        "tests/cluster/test_slurm_accounting.py::test_accounting_gives_the_verdict_and_the_record_the_code",
        "tests/conformance/test_outcomes.py::test_exit_codes_arrive_exactly[sge]",
        "tests/board/test_page.py::test_the_keyboard_does_everything",
    ]
    python = {Path(sys.prefix), Path(sys.base_prefix)} - {Path("/usr")}
    with sandbox.workspace() as directory:
        pytest_argv = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests]
        share = [*sorted({REPOSITORY, *python}), directory, cache_of(root)]
        output = run(
            root.argv("env", f"--chdir={REPOSITORY}", *pytest_argv, share=share),
            JOBFERRY_CACHE=str(cache_of(root)),
            PYTHONPATH=str(REPOSITORY / "operator"),
            TMPDIR=str(directory),
        )
    assert "skipped" not in output.splitlines()[-1]
