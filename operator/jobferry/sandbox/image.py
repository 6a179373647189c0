"""A container image made of a static BusyBox, so that pods run without a registry."""

import hashlib
import io
import json
import re
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from jobferry.sandbox import commands


def write_busybox_image(
    busybox: Path,
    names: Sequence[str],
    archive: Path,
    files: Mapping[str, Path] | None = None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Write the image in the format of `docker save`. `files` are further ones, by their path in it."""
    layer = _layer(busybox, files or {})
    architecture = commands.output(["dpkg", "--print-architecture"]).strip()
    config = {
        "os": "linux",
        "architecture": architecture,
        # With this command the image also serves as the pause container.
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"], **(settings or {})},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": list(names)}]
    with tarfile.open(archive, "w") as tar:
        _add(tar, "layer.tar", content=layer)
        _add(tar, "config.json", content=json.dumps(config).encode())
        _add(tar, "manifest.json", content=json.dumps(manifest).encode())


def with_libraries(program: Path, env: Mapping[str, str]) -> dict[str, Path]:
    """Return a program and all the libraries that it loads, by their paths in an image."""
    listing = commands.output(["ldd", program], env)
    loader = re.findall(r"^\s*/(\S+) \(", listing, re.MULTILINE)
    libraries = {f"lib/{name}": Path(path) for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    return {f"bin/{program.name}": program, **libraries, **{path: Path("/", path) for path in loader}}


def _layer(busybox: Path, files: Mapping[str, Path]) -> bytes:
    """Build the image's only layer, as a tar archive."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in ("bin", "mnt", "usr"):
            _add(tar, name, kind=tarfile.DIRTYPE)
        _add(tar, "tmp", kind=tarfile.DIRTYPE, mode=0o1777)
        # For scripts that begin with #!/usr/bin/env.
        _add(tar, "usr/bin", kind=tarfile.SYMTYPE, target="../bin")
        _add(tar, "bin/busybox", content=busybox.read_bytes())
        for applet in commands.output([busybox, "--list"]).split():
            if applet != "busybox":
                _add(tar, f"bin/{applet}", kind=tarfile.SYMTYPE, target="busybox")
        for name, path in files.items():
            _add(tar, name, content=path.read_bytes())
    return buffer.getvalue()


def _add(
    tar: tarfile.TarFile,
    name: str,
    *,
    kind: bytes = tarfile.REGTYPE,
    mode: int = 0o755,
    content: bytes = b"",
    target: str = "",
) -> None:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.linkname = kind, mode, len(content), target
    tar.addfile(member, io.BytesIO(content))
