"""The releases of each system that the tests meet, and the Debian releases that they come from."""

import shutil
from dataclasses import dataclass

from jobferry.sandbox import commands, debian

# The first of each is the one that `make test` uses. sid moves on, and a test then says so.
SLURM = {"24.11": "trixie", "22.05": "bookworm", "26.05": "sid"}
HTCONDOR = {"23": "trixie", "25": "sid"}
ARC = {"6": "bookworm", "7": "sid"}
KUBERNETES = ("1.34", "1.31")

# Perl and Python serve only tools that the tests do not use.
_LIBRARIES = "(?!libperl|libpython.*-(stdlib|minimal))(lib|zlib).*"


@dataclass(frozen=True)
class _Relocated(debian.Programs):
    @property
    def env(self):
        """Without LD_LIBRARY_PATH, which would reach the host's programs too."""
        return {"PATH": super().env["PATH"]}


def unpack(name, release, packages, directory, *, own):
    """Unpack packages so that they run here with their release's own C library.

    `own` has patterns for their programs, plugins and private libraries.
    """
    patchelf = debian.unpack("patchelf", ["patchelf"], directory / "patchelf")
    tree = debian.unpack_release(name, release, packages, directory / "programs", dependencies=_LIBRARIES)
    linked, programs = [], []
    for path in {path for pattern in own for path in tree.root.glob(pattern)}:
        data = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
        if data.startswith(b"\x7fELF") and b"libc.so" in data:
            # patchelf writes in place, and the file is a link into the cache.
            shutil.copy2(path, path.with_name("copy")).rename(path)
            linked.append(path)
            programs += [path] if b".interp\0" in data else []
    rpath = f"{tree.env['LD_LIBRARY_PATH']}:{tree.root}/usr/lib:{tree.root}/usr/lib/{name}"
    for arguments in (
        ("--force-rpath", "--set-rpath", rpath, *linked),
        ("--set-interpreter", tree.find("**/*-linux-*/ld-linux*"), *programs),
    ):
        commands.output([patchelf.program("patchelf"), *arguments], patchelf.env)
    return _Relocated(tree.root)
