"""A job's inputs and outputs."""

from typing import Annotated, ClassVar

from pydantic import Field

from jobferry.api.references import KeyReference, Name
from jobferry.api.schema import Model, explained, rule

DIGEST = "sha256:[0-9a-f]{64}"
"""Matches the digest of an upload."""
_PART = r"([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.)"
Path = Annotated[
    str,
    Field(
        max_length=1024,
        pattern=explained(f"^{_PART}(/{_PART})*/?$", "a path within the working folder, such as data/ref.fa"),
    ),
]
Url = Annotated[
    str,
    Field(
        max_length=4096,
        pattern=explained(
            r"^(https?://[^\s\x00]+|(s3|swift)://[^/\x00\r\n]+/[^\x00\r\n]*)$",
            "an http, https, s3 or swift URL, such as s3://bucket/key",
        ),
    ),
]


class Input(Model):
    """A file or folder that is put in the working folder before the command starts."""

    rules: ClassVar = [
        rule(
            "[has(self.url), has(self.configMapKeyRef), has(self.secretKeyRef), has(self.fromJob),"
            " has(self.upload)].exists_one(x, x)",
            "give one of url, configMapKeyRef, secretKeyRef, fromJob and upload, such as url: s3://bucket/key",
        ),
        rule("!has(self.secretName) || has(self.url)", "secretName is only for a url"),
        rule(
            "!has(self.fromJob) || !(has(self.sha256) || has(self.mode))", "fromJob takes no sha256 or mode"
        ),
        rule("!has(self.upload) || !(has(self.sha256) || has(self.mode))", "upload takes no sha256 or mode"),
        rule("!has(self.shared) || has(self.upload)", "shared is only for an upload"),
    ]

    path: Path
    """Where it goes, relative to the working folder. `$(NAME)` stands for a variable of an array."""
    url: Url | None = None
    """Where to fetch it. An s3 or swift URL that ends with a slash is a folder."""
    secret_name: Name | None = None
    """A Secret with the store's address and credentials."""
    config_map_key_ref: KeyReference | None = None
    """A key of a ConfigMap."""
    secret_key_ref: KeyReference | None = None
    """A key of a Secret."""
    from_job: Name | None = None
    """A BatchJob that must succeed first. `path` becomes a folder with what that job made."""
    upload: (
        Annotated[str, Field(pattern=explained(f"^{DIGEST}$", "what `jobferry upload` has printed"))] | None
    ) = None
    """The digest of a folder that `jobferry upload` has sent to the site. `path` gets a copy of it."""
    shared: bool = False
    """All tasks of a run share one copy of the upload, and `path` is a link to that."""
    sha256: Annotated[str, Field(pattern=explained("^[0-9a-fA-F]{64}$", "64 hex digits"))] | None = None
    """The digest that the file must have. A file that has it already is not fetched again."""
    mode: Annotated[str, Field(pattern=explained("^0?[0-7]{3}$", 'a mode such as "0755"'))] | None = None
    """The file's permissions, in octal and in quotes."""


class Output(Model):
    """A file or folder that is delivered after the command ends."""

    rules: ClassVar = [
        rule("has(self.url) || has(self.result)", "give a url or a result, such as result: count"),
        rule("!has(self.secretName) || has(self.url)", "secretName is only for a url"),
    ]

    path: Path
    """A file, a folder or a glob, relative to the working folder."""
    url: Url | None = None
    """Where to upload it. For a folder or a glob, it ends with a slash."""
    secret_name: Name | None = None
    """A Secret with the store's address and credentials."""
    result: (
        Annotated[str, Field(pattern=explained("^[A-Za-z0-9_.-]{1,63}$", "a name such as count"))] | None
    ) = None
    """Show the file's text under this name in status.results. All results together hold 2,048 bytes.

    Those of an array's tasks stay on the site, for `jobferry results`.
    """
    optional: bool = False
    """It is no failure if nothing matches."""
