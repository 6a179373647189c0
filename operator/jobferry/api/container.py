"""The settings that make a job's image run on a batch system as a container runs in Kubernetes."""

from typing import Annotated

from pydantic import Field

from jobferry.api.files import Path
from jobferry.api.schema import Line, Model, Text, explained

AbsolutePath = Annotated[
    str, Field(max_length=1024, pattern=explained(r"^/[^\x00\r\n]*$", "an absolute path, such as /data"))
]


class Mount(Model):
    """A file or folder that the container sees."""

    mount_path: AbsolutePath
    """Where it appears in the container."""
    source: Line | None = None
    """A path on the site, or one relative to the working folder. By default, a folder on the node's disk."""
    sub_path: Path | None = None
    """The part of the source to show. It is made as a folder if it is missing."""
    read_only: bool = False
    """Forbid writes."""


class InlineFile(Model):
    """A file that is written just before the command starts."""

    path: Path
    """Where it goes, relative to the working folder."""
    text: Text = ""
    """Its content."""
    mode: int = Field(default=0o644, ge=0, le=0o777)
    """Its permission bits. By default, those of 0644."""


class Container(Model):
    """Keeps a job's image apart from the site: it sees only its mounts and its own variables."""

    working_dir: AbsolutePath | None = None
    """The folder in the container where the command starts. By default, the image's."""
    mounts: list[Mount] = Field(default_factory=list, max_length=128)
    """What it sees of the site."""
    files: list[InlineFile] = Field(default_factory=list, max_length=64)
    """Small files for the mounts."""
    expand_variables: bool = False
    """Replace `$(NAME)` and `$$` in `command`, `args` and `env`, as Kubernetes does."""
    merge_streams: bool = False
    """Send errors to the same log as output, in order, and note when that log grows."""
