"""Programs from Debian's archive, unpacked instead of installed."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from email.parser import HeaderParser
from functools import partial
from pathlib import Path

from jobferry.sandbox import cache, commands
from jobferry.sandbox.errors import SandboxError, Unavailable, last_lines

# Lists, in a cache entry, the dependencies that were left out because the host had them.
HOST_PACKAGES = "host-packages"
# Part of an entry's key. Raise it when the same packages come to give other files.
LAYOUT = 2
NOT_NEEDED = ("usr/share/doc", "usr/share/man", "usr/share/locale")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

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
#clear AptCli::Hooks;
"""


@dataclass(frozen=True)
class Programs:
    """A tree of unpacked packages."""

    root: Path

    @property
    def env(self) -> dict[str, str]:
        """The variables that are needed to find and run the programs."""
        programs = (self.root / name for name in ("usr/bin", "usr/sbin", "bin", "sbin"))
        # Slurm and others keep private libraries one level down.
        patterns = ("lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/*")
        libraries = (path for pattern in patterns for path in sorted(self.root.glob(pattern)))
        return {
            "PATH": ":".join([*(str(path) for path in programs if path.is_dir()), commands.SYSTEM_PATH]),
            "LD_LIBRARY_PATH": ":".join(str(path) for path in libraries if any(path.glob("lib*.so*"))),
        }

    def find(self, pattern: str) -> Path:
        """Return the first file that matches a glob, or raise `SandboxError`."""
        for path in sorted(self.root.glob(pattern)):
            return path
        raise SandboxError(f"this distribution's packages have no {pattern}")

    def program(self, name: str) -> Path:
        return self.find(f"**/*bin/{name}")


def unpack(name: str, packages: Sequence[str], destination: Path) -> Programs:
    """Put the packages, and the dependencies that the host lacks, in a new directory.

    Dependencies that are built from the same source always come too, since a program looks for such files
    beside itself. All are linked there from the cache, which the user who runs jobs may not be able to enter.
    """
    if not shutil.which("apt-get", path=commands.SYSTEM_PATH):
        raise Unavailable("it needs Debian's packages, and this machine has no apt-get")
    release = platform.freedesktop_os_release()
    contents = (LAYOUT, sorted(packages), release["ID"], release.get("VERSION_CODENAME"), platform.machine())
    tree = cache.entry(name, contents, partial(_fill, packages), usable=_host_still_fits)
    return _linked(tree, destination)


def unpack_release(
    name: str, release: str, packages: Sequence[str], destination: Path, *, dependencies: str = ""
) -> Programs:
    """Put the packages of a given Debian release, such as trixie, in a new directory.

    The dependencies whose names match the pattern `dependencies` come too, whatever the host has.
    """
    contents = (release, sorted(packages), dependencies, platform.machine())

    def fill(target: Path, scratch: Path, report: cache.ReportBytes) -> None:
        apt = _Apt(
            cache.root() / f"apt-{release}",
            scratch,
            f"deb [signed-by={KEYRING}] {mirror(scratch)} {release} main",
        )
        needed = (one for one in apt.would_install(packages) if re.fullmatch(dependencies, one))
        _extract(apt.download(sorted({*packages, *needed}), report), target)

    return _linked(cache.entry(f"{name}-{release}", contents, fill), destination)


def host_release() -> str:
    """The code name of this machine's release, such as bookworm."""
    return platform.freedesktop_os_release().get("VERSION_CODENAME", "")


def mirror(scratch: Path) -> str:
    """The address of the Debian archive that this machine's apt uses."""
    sources = _Apt(cache.root() / "apt", scratch).sources()
    # Other vendors name their suites as Debian does.
    mirrors = [uri for suite, uri in sources if suite == host_release() and "debian" in uri]
    if not mirrors:
        raise Unavailable("apt's configuration names no mirror of Debian")
    return min(mirrors, key=lambda uri: not uri.rstrip("/").endswith("/debian"))


def _linked(tree: Path, destination: Path) -> Programs:
    """Copy a cache entry to `destination`, with hard links where possible."""
    shutil.copytree(tree, destination, symlinks=True, copy_function=cache.link_or_copy)
    return Programs(destination)


def _extract(archives: Sequence[Path], target: Path) -> None:
    for archive in archives:
        commands.output(["dpkg-deb", "--extract", archive, target])
    for name in NOT_NEEDED:
        shutil.rmtree(target / name, ignore_errors=True)


def _host_still_fits(tree: Path) -> bool:
    """True if the host still has the packages that this cache entry left out because it had them."""
    return set((tree / HOST_PACKAGES).read_text().split()) <= _installed()


def _installed() -> set[str]:
    listing = commands.output(["dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n"])
    return {line.split()[1] for line in listing.splitlines() if line.startswith("installed ")}


def _fill(packages: Sequence[str], target: Path, scratch: Path, report: cache.ReportBytes) -> None:
    """Download and extract packages for `unpack`, and note which of the host's they rely on."""
    # The cache's lock covers the package lists, which the next part can then reuse.
    apt = _Apt(cache.root() / "apt", scratch)
    everything = apt.would_install(packages, "-o", f"Dir::State::status={os.devnull}")
    source_of = apt.source_packages(sorted(everything))
    own_sources = {source_of[name] for name in packages if name in source_of}
    siblings = {name for name, source in source_of.items() if source in own_sources}
    missing = {*packages, *siblings, *apt.would_install(packages)}
    _extract(apt.download(sorted(missing), report), target)
    (target / HOST_PACKAGES).write_text("\n".join(sorted((everything - missing) & _installed())))


class _Apt:
    """apt-get with a private, freshly updated state. It needs no root.

    With a `source`, it knows only that one, and takes the machine to have no package installed.
    """

    def __init__(self, state: Path, downloads: Path, source: str = "") -> None:
        self._downloads = downloads
        for directory in (state / "lists/partial", state / "archives/partial"):
            directory.mkdir(parents=True, exist_ok=True)
        (state / "apt.conf").write_text(APT_CONF.format(state=state))
        self._argv = ["apt-get", "--quiet", "--config-file", str(state / "apt.conf")]
        if source:
            (state / "sources.list").write_text(f"{source}\n")
            own = {
                "Etc::sourcelist": state / "sources.list",
                "Etc::sourceparts": "-",
                "State::status": os.devnull,
            }
            self._argv += [f"--option=Dir::{name}={value}" for name, value in own.items()]
        self._env = {**os.environ, "PATH": commands.SYSTEM_PATH, "LC_ALL": "C"}
        # One broken source must not stop the others, so this only matters if a package is then missing.
        update = subprocess.run([*self._argv, "update"], env=self._env, capture_output=True, text=True)
        self._fetch_errors = [line for line in update.stderr.splitlines() if "Failed to fetch" in line]

    def sources(self) -> list[list[str]]:
        """Return the suite and the address of each source."""
        argv = [*self._argv, "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
        return [line.split() for line in commands.output(argv, self._env).splitlines()]

    def source_packages(self, packages: Sequence[str]) -> dict[str, str]:
        """Return the name of the source that each package is built from."""
        argv = ["apt-cache", *self._argv[1:], "show", "--no-all-versions", *packages]
        records = map(HeaderParser().parsestr, commands.output(argv, self._env).strip().split("\n\n"))
        # Source is left out where it equals the name, and may end with a version.
        return {record["Package"]: record.get("Source", record["Package"]).split()[0] for record in records}

    def would_install(self, packages: Sequence[str], *options: str) -> set[str]:
        """Return the packages that installing these would add, with their dependencies."""
        result = commands.run([*self._argv, *options, "--simulate", "install", *packages], self._env)
        if result.returncode and self._fetch_errors:
            raise SandboxError(f"could not download Debian's package lists: {self._fetch_errors[0]}")
        if result.returncode:
            raise SandboxError(f"apt-get cannot provide its packages: {last_lines(result.stderr)}")
        return {line.split()[1] for line in result.stdout.splitlines() if line.startswith("Inst ")}

    def download(self, packages: Sequence[str], report: cache.ReportBytes) -> list[Path]:
        """Download packages, reporting the progress, and return their files."""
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
            raise SandboxError(f"could not download Debian's packages: {last_lines(errors)}")
        return sorted(self._downloads.glob("*.deb"))
