"""Builds the shell code for `spec.container`, which keeps a job's image apart from the site."""

from pathlib import PurePosixPath
from shlex import join, quote

from jobferry.api.container import Container, Mount
from jobferry.jobscript.job_files import shell_path
from jobferry.transport.shell_source import load

LOG, TIMES = "stdout", "times"
"""In an attempt's folder under `mergeStreams`. Each line of the second has a time and the first's size."""
_FUNCTIONS = load(__package__, "container.sh")
_SCRATCH = '"$JOBFERRY_SCRATCH"'
_LINKS = "/.singularity.d/env/95-jobferry.sh"


def lines(container: Container | None) -> list[str]:
    """Build the lines that make the container's files and folders, and its log."""
    if not container:
        return []
    made = [_FUNCTIONS]
    made += (join(["jf_put_file", f"./{one.path}", f"{one.mode:o}", one.text]) for one in container.files)
    for number, mount in enumerate(container.mounts):
        made.append(f"jf_have_source {_source(mount)} {quote(mount.sub_path or '')}")
        if (place := _place(mount, number)) != mount.mount_path:
            made.append(join(["jf_link_inside", place, quote(mount.mount_path)]))
    return [
        *made,
        *_making_working_dir(container),
        *(["jf_merge_streams"] if container.merge_streams else []),
    ]


def _making_working_dir(container: Container) -> list[str]:
    """Build a line that makes the working folder, if it lies in a mount that can be written."""
    folder = PurePosixPath(container.working_dir or "/")
    above = [one for one in container.mounts if PurePosixPath(one.mount_path) in (folder, *folder.parents)]
    mount = max(above, key=lambda one: len(PurePosixPath(one.mount_path).parts), default=None)
    if not mount or mount.read_only or ".." in folder.parts:
        return []
    part = PurePosixPath(mount.sub_path or "", folder.relative_to(mount.mount_path))
    return [f"jf_have_source {_source(mount)} {quote(str(part))}"]


def options(container: Container, program: str, image: str, home: str | None) -> list[str]:
    """Build Apptainer's options, as shell words. It takes HOME only from an option."""
    folder = container.working_dir
    words = [
        f"--containall --workdir {_SCRATCH}/root",
        f"--pwd {quote(folder)}" if folder else f'--pwd "$(jf_image_folder {quote(program)} {image})"',
        *(["--no-home --home", quote(home)] if home and home.startswith("/") and ":" not in home else []),
        mount_option(f"{_SCRATCH}/links.sh", _LINKS),
    ]
    # A mount would hide those below it that came first.
    for number, mount in sorted(enumerate(container.mounts), key=lambda pair: pair[1].mount_path):
        doubled = mount.but(source=mount.source and mount.source.replace('"', '""'))
        part = quote(f"/{mount.sub_path}".replace('"', '""')) if mount.sub_path else ""
        place = quote(_place(mount, number).replace('"', '""'))
        words.append(mount_option(_source(doubled) + part, place) + (",ro" if mount.read_only else ""))
    return words


def mount_option(source: str, destination: str) -> str:
    """Build the option for two shell words. Unlike --bind, it takes a comma or a colon in a path."""
    return f"""--mount 'type=bind,"source='{source}'","destination='{destination}'"'"""


def _source(mount: Mount) -> str:
    if not mount.source:
        return f"{_SCRATCH}/volumes"
    is_on_site = mount.source.startswith(("/", "~/"))
    return shell_path(mount.source) if is_on_site else f'"$PWD"/{quote(mount.source)}'


def _place(mount: Mount, number: int) -> str:
    """Return where Apptainer mounts it. One in /dev is reached through a link."""
    in_dev = mount.mount_path.startswith("/dev/") and mount.mount_path.rstrip("/") != "/dev/shm"
    return f"/.jobferry/{number}" if in_dev else mount.mount_path
