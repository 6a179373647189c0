"""The JobAccess resource: RBAC on creating one decides who may read a job's files."""

import hashlib
from typing import Annotated, ClassVar

from pydantic import Field

from jobferry.api.meta import Metadata
from jobferry.api.references import Name
from jobferry.api.schema import Model, explained, rule

TICKET_HEADER = "Jobferry-Ticket"
LIFETIME = 600
"""How long a JobAccess is valid, in seconds."""


def ticket_hash(ticket: str) -> str:
    """Return the digest that a JobAccess stores in place of its ticket."""
    return hashlib.sha256(ticket.encode(errors="replace")).hexdigest()


class AccessSpec(Model):
    """What a JobAccess lets the holder of its ticket read."""

    rules: ClassVar = [
        rule(
            "[has(self.job), has(self.manifest), has(self.backend)].exists_one(given, given)",
            "give job or manifest or backend, such as job: align",
        )
    ]

    job: Name | None = None
    """The BatchJob of this namespace whose logs and files are to be read."""
    manifest: Annotated[str, Field(max_length=2**20)] | None = None
    """A BatchJob as JSON, to be rendered and not submitted, or for whose backend a folder is uploaded."""
    backend: Name | None = None
    """The backend on which this namespace's folders are to be listed, read or removed."""
    ticket_hash: Annotated[str, Field(pattern=explained("^[0-9a-f]{64}$", "a SHA-256 in hexadecimal"))]
    """The SHA-256 of a random ticket, which each request must carry."""


class AccessStatus(Model):
    """The operator's answer to a JobAccess."""

    observed_generation: int = -1
    """The generation of the spec that an operator has answered."""
    address: str | None = None
    """Where to connect: a URL, or a path on the API server."""
    message: str | None = None
    """Why there is no address."""


class JobAccess(Model):
    """Permission to read a job's files or manage a site's folders for ten minutes. The CLI makes these."""

    metadata: Metadata
    spec: AccessSpec
    """What is to be read, and by whom."""
    status: AccessStatus = Field(default_factory=AccessStatus)
    """The operator's answer."""
