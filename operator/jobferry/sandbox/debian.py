"""Programs from the host's Debian archive, unpacked instead of installed."""

import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jobferry.sandbox import cache, commands
from jobferry.sandbox.errors import SandboxError, Unavailable, last_words

# Lists, in a cache entry, the dependencies that were left out because the host had them.
HOST_PACKAGES = "host-packages"
NOT_NEEDED = ("usr/share/doc", "usr/share/man", "usr/share/locale")

# The host's sources, keys and proxies apply. Its state stays untouched, and its hooks do not run.
APT_CONF = """\
Dir::State::lists "{state}/lists";
Dir::State::extended_states "{state}/extended_states";
Dir::Cache "{state}";
// Container images switch these off, and each call then parses all the lists again.
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "srcpkgcache.bin";
Dir::Log "{state}";
Debug::NoLocking "true";
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


@dataclass(frozen=True)
class Programs:
    """A tree of unpacked packages."""

    root: Path

    @property
    def env(self) -> dict[str, str]:
        """What it takes to find and run the programs."""
        programs = (self.root / name for name in ("usr/bin", "usr/sbin", "bin", "sbin"))
        # Slurm and others keep private libraries one level down.
        patterns = ("lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/*")
        libraries = (path for pattern in patterns for path in sorted(self.root.glob(pattern)))
        return {
            "PATH": ":".join([*(str(path) for path in programs if path.is_dir()), commands.SYSTEM_PATH]),
            "LD_LIBRARY_PATH": ":".join(str(path) for path in libraries if any(path.glob("lib*.so*"))),
        }

    def find(self, pattern: str) -> Path:
        for path in sorted(self.root.glob(pattern)):
            return path
        raise Unavailable(f"this distribution's packages have no {pattern}")

    def program(self, name: str) -> Path:
        return self.find(f"**/*bin/{name}")


def unpack(name: str, packages: Sequence[str], destination: Path) -> Programs:
    """Put the packages, and the dependencies that the host lacks, in a new directory.

    They are linked there from the cache, which the user who runs jobs may not be able to enter.
    """
    if not shutil.which("apt-get", path=commands.SYSTEM_PATH):
        raise Unavailable("it needs Debian's packages, and this machine has no apt-get")
    release = platform.freedesktop_os_release()
    contents = (sorted(packages), release["ID"], release.get("VERSION_CODENAME"), platform.machine())
    tree = cache.entry(name, contents, partial(_fill, packages), usable=_host_still_fits)
    shutil.copytree(tree, destination, symlinks=True, copy_function=cache.link_or_copy)
    return Programs(destination)


def _host_still_fits(tree: Path) -> bool:
    return set((tree / HOST_PACKAGES).read_text().split()) <= _installed()


def _installed() -> set[str]:
    listing = commands.output(["dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n"])
    return {line.split()[1] for line in listing.splitlines() if line.startswith("installed ")}


def _fill(packages: Sequence[str], target: Path, scratch: Path, report: cache.ReportBytes) -> None:
    # The cache's lock covers the package lists, which the next part can then reuse.
    apt = _Apt(cache.root() / "apt", scratch)
    missing = {*packages, *apt.would_install(packages)}
    everything = apt.would_install(packages, "-o", f"Dir::State::status={os.devnull}")
    for archive in apt.download(sorted(missing), report):
        commands.output(["dpkg-deb", "--extract", archive, target])
    for name in NOT_NEEDED:
        shutil.rmtree(target / name, ignore_errors=True)
    (target / HOST_PACKAGES).write_text("\n".join(sorted((everything - missing) & _installed())))


class _Apt:
    """apt-get with a private, freshly updated state. It needs no root."""

    def __init__(self, state: Path, downloads: Path) -> None:
        self._downloads = downloads
        for directory in (state / "lists/partial", state / "archives/partial"):
            directory.mkdir(parents=True, exist_ok=True)
        (state / "apt.conf").write_text(APT_CONF.format(state=state))
        self._argv = ["apt-get", "--quiet", "--config-file", str(state / "apt.conf")]
        self._env = {**os.environ, "PATH": commands.SYSTEM_PATH, "LC_ALL": "C"}
        # One broken source must not stop the others, so this only matters if a package is then missing.
        update = subprocess.run([*self._argv, "update"], env=self._env, capture_output=True, text=True)
        self._fetch_errors = [line for line in update.stderr.splitlines() if "Failed to fetch" in line]

    def would_install(self, packages: Sequence[str], *options: str) -> set[str]:
        result = commands.run([*self._argv, *options, "--simulate", "install", *packages], self._env)
        if result.returncode and self._fetch_errors:
            raise SandboxError(f"could not download Debian's package lists: {self._fetch_errors[0]}")
        if result.returncode:
            raise Unavailable(f"apt-get cannot provide its packages: {last_words(result.stderr)}")
        return {line.split()[1] for line in result.stdout.splitlines() if line.startswith("Inst ")}

    def download(self, packages: Sequence[str], report: cache.ReportBytes) -> list[Path]:
        argv = [*self._argv, "download", *packages]
        listing = commands.output([*argv, "--print-uris"], self._env)
        total = sum(int(line.split()[2]) for line in listing.splitlines() if line.startswith("'"))
        with subprocess.Popen(
            argv,
            env=self._env,
            cwd=self._downloads,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                while True:
                    try:
                        _, errors = process.communicate(timeout=0.2)
                        break
                    except subprocess.TimeoutExpired:
                        report(sum(path.stat().st_size for path in self._downloads.iterdir()), total)
            finally:
                process.kill()
        if process.returncode:
            raise SandboxError(f"could not download Debian's packages: {last_words(errors)}")
        return sorted(self._downloads.glob("*.deb"))
