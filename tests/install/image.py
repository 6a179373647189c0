"""Builds the Dockerfile with buildah. No image can be pulled, so a local one stands in for its base."""

import atexit
import functools
import importlib.metadata
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jobferry.sandbox import cache, commands, conda, debian
from jobferry.sandbox.image import with_libraries
from tests.install.chart import ROOT

NAME = f"localhost/jobferry:{importlib.metadata.version('jobferry')}"
_GLIBC = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1")
# buildah keeps a cache under /var/lib, and runs itself again without LD_LIBRARY_PATH.
_PRIVATE = """
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs tmpfs /var/cache
ldconfig -X -C /var/cache/libraries $(echo "$LD_LIBRARY_PATH" | tr : ' ')
mount --bind /var/cache/libraries /etc/ld.so.cache
"""


@functools.cache
def built():
    """The image's archive, which is built once for all of a process's tests."""
    folder = Path(tempfile.mkdtemp(prefix="jobferry-image-"))
    atexit.register(shutil.rmtree, folder)
    return build(folder)


def build(folder):
    """Build the image, check that it has no sandbox, and return the path of its archive."""
    programs = debian.unpack("buildah", ["buildah", "runc"], folder / "buildah")
    policy = folder / "policy.json"
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    trust = f"--signature-policy={policy}"

    def buildah(*arguments):
        store = f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=vfs"
        hidden = "unshare", "--mount", *commands.after_script(_PRIVATE)
        env = programs.env | {"HOME": str(folder), "TMPDIR": str(folder)}
        return commands.output([*hidden, programs.program("buildah"), *store, *arguments], env).strip()

    base = buildah("from", trust, "scratch")
    _fill_base(Path(buildah("mount", base)))
    buildah("config", "--env=PATH=/usr/local/bin:/bin", base)
    buildah("commit", trust, "--quiet", "--rm", base, "localhost/base")
    buildah(
        "bud", trust, "--pull-never", "--isolation=chroot", "--from=localhost/base", f"--tag={NAME}", ROOT
    )
    _check_no_sandbox(buildah, buildah("from", trust, "--pull-never", NAME))
    buildah("push", trust, "--quiet", NAME, f"docker-archive:{folder}/image.tar:{NAME}")
    return folder / "image.tar"


def _check_no_sandbox(buildah, container):
    root = Path(buildah("mount", container))
    (package,) = {path.resolve() for path in root.glob("usr/local/lib/python3*/site-packages/jobferry")}
    assert not (package / "sandbox").exists()
    assert [path.name for name in ("*rattler*", "psutil*") for path in package.parent.glob(name)] == []
    said = buildah("run", "--isolation=chroot", container, "sh", "-c", "jobferry sandbox 2>&1; echo $?")
    assert said.startswith("jobferry: the container image has no sandbox."), said
    assert said.splitlines()[1:] == ["1"]
    buildah("rm", container)


def _fill_base(root):
    """Put Python, pip, a shell and rm in the base. pip finds its packages in a folder."""
    python = conda.install("python", [f"python {sys.version_info[0]}.{sys.version_info[1]}.*", "pip"]).parent
    unneeded = shutil.ignore_patterns("include", "share", "conda-meta", "*.a", "pip3*")
    shutil.copytree(
        python, root / "usr/local", symlinks=True, ignore=unneeded, copy_function=cache.link_or_copy
    )
    (root / "usr/local/bin/pip").unlink()
    (root / "usr/local/bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
    (root / "usr/local/bin/pip").chmod(0o755)
    files = with_libraries(Path("/bin/sh"), {}) | with_libraries(Path("/bin/rm"), {})
    libc = files["lib/libc.so.6"].parent
    for name, path in (files | {f"lib/{name}": libc / name for name in _GLIBC}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / name)
    for name in ("etc", "tmp"):
        (root / name).mkdir()
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\ncompile = false\n")
    download = sys.executable, "-m", "pip", "download", "-qq", f"--dest={root}/wheels"
    subprocess.run([*download, "-c", ROOT / "constraints.txt", f"{ROOT}[aws]", "hatchling"], check=True)
