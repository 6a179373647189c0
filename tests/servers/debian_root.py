"""A whole Debian system in a folder, from the mirror that this machine's apt uses. It needs root."""

import os
import platform
import shutil
import socket
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jobferry import sandbox
from jobferry.sandbox import cache, commands, debian
from jobferry.sandbox.errors import Unavailable

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
ENTER = Path(__file__).with_suffix(".sh")
# What a root needs to reach the network as this machine does.
HOST_FILES = ("etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt")
HOST_APT_SETTINGS = ("Acquire::Check-Valid-Until", "Acquire::Check-Date", "Acquire::http", "Acquire::https")


@dataclass(frozen=True)
class DebianRoot:
    path: Path
    writable: bool = False
    """Where it is not, what a command writes stays in memory and ends with the command."""

    def copy(self, destination):
        """A writable root in a new folder."""
        commands.output(["cp", "--archive", "--no-target-directory", self.path, destination])
        for name in HOST_FILES:
            if Path("/", name).exists():
                shutil.copyfile(Path("/", name), destination / name)
        (destination / "etc/hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        return DebianRoot(destination, writable=True)

    def argv(self, *command, share=()):
        """A command line that becomes the command, inside. The folders to share keep their paths."""
        mode = "keep" if self.writable else "discard"
        return ["unshare", "--mount", "sh", ENTER, self.path, mode, *share, "--", *command]

    def output(self, *command, share=(), env=None):
        """The standard output of a command that has to succeed."""
        return commands.output(self.argv(*command, share=share), env)

    def install(self, packages):
        """Install packages in a writable root. No service starts."""
        self.output("apt-get", "--quiet", "update", "--error-on=any")
        install = ("apt-get", "--quiet", "--yes", "--no-install-recommends", "install", *packages)
        self.output(*install, env={"DEBIAN_FRONTEND": "noninteractive"})
        self.output("apt-get", "clean")


def cached(suite, packages=()):
    """A read-only root with Debian's minimal system and the packages."""
    if os.geteuid():
        raise Unavailable("a Debian root needs root")
    name, machine = f"debian-{suite}", platform.machine()
    # The cache's lock is not reentrant, so each entry is made before the one that needs it.
    with sandbox.workspace() as directory:
        tools = debian.unpack("debootstrap", ["debootstrap"], directory / "debootstrap")
        base = DebianRoot(cache.entry(name, (suite, machine), partial(_bootstrap, tools, suite)))
    if not packages:
        return base
    contents = (suite, machine, sorted(packages))
    return DebianRoot(cache.entry(name, contents, lambda target, *_: base.copy(target).install(packages)))


def mirror():
    """The address of Debian's archive."""
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    codename = platform.freedesktop_os_release().get("VERSION_CODENAME")
    sources = (line.split() for line in commands.output(listing).splitlines())
    mirrors = [uri for release, uri in sources if release == codename]
    if not mirrors:
        raise Unavailable("apt's configuration names no mirror of Debian")
    # Other vendors name their suites as Debian does.
    return min(mirrors, key=lambda uri: not uri.rstrip("/").endswith("/debian"))


def _bootstrap(tools, suite, target, *_):
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    env = {**proxies, **tools.env, "DEBOOTSTRAP_DIR": str(tools.find("usr/share/debootstrap"))}
    options = ("--variant=minbase", "--include=ca-certificates", f"--keyring={KEYRING}")
    commands.output(["unshare", "--mount", "debootstrap", *options, suite, target, mirror()], env)

    (target / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (target / "usr/sbin/policy-rc.d").chmod(0o755)
    (target / "etc/dpkg/dpkg.cfg.d/tests").write_text("force-unsafe-io\npath-exclude=/usr/share/doc/*\n")
    settings = commands.output(["apt-config", "dump", *HOST_APT_SETTINGS])
    (target / "etc/apt/apt.conf.d/99host").write_text(settings)
    for archive in target.glob("var/cache/apt/archives/*.deb"):
        archive.unlink()
