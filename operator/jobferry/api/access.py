"""The resources that carry a ticket. RBAC on creating one decides who may read files, or log in."""

import hashlib
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.meta import Metadata
from jobferry.api.references import Name
from jobferry.api.schema import Model, explained, rule

TICKET_HEADER = "Jobferry-Ticket"
LIFETIME = 600
"""How long a ticket is valid, in seconds."""


def ticket_hash(ticket: str) -> str:
    """Return the digest that a JobAccess stores in place of its ticket."""
    return hashlib.sha256(ticket.encode(errors="replace")).hexdigest()


TicketHash = Annotated[str, Field(pattern=explained("^[0-9a-f]{64}$", "a SHA-256 in hexadecimal"))]


class AccessSpec(Model):
    """What a JobAccess lets the holder of its ticket read."""

    rules: ClassVar = [
        rule(
            "[has(self.job), has(self.manifest), has(self.backend), has(self.report)].exists_one(x, x)",
            "give job or manifest or backend or report, such as job: align",
        )
    ]

    job: Name | None = None
    """The BatchJob of this namespace whose logs and files are to be read."""
    manifest: Annotated[str, Field(max_length=2**20)] | None = None
    """A BatchJob as JSON, to be rendered and not submitted, or for whose backend a folder is uploaded."""
    backend: Name | None = None
    """The backend on which this namespace's folders are to be listed, read or removed."""
    report: Literal["usage"] | None = None
    """A report on this namespace's jobs that is to be read."""
    ticket_hash: TicketHash
    """The SHA-256 of a random ticket, which each request must carry."""


class AccessStatus(Model):
    """The operator's answer to an object with a ticket."""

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


class LoginSpec(Model):
    """The backend that the holder of a BackendLogin's ticket may log in to."""

    backend: Name
    """A backend whose Secrets are in this namespace."""
    ticket_hash: TicketHash
    """The SHA-256 of a random ticket, which each request must carry."""


class LoginStatus(AccessStatus):
    """The operator's answer to a BackendLogin."""

    public_key: str | None = None
    """The X25519 key for which the answers to the site's prompts are encrypted, in hexadecimal."""


class BackendLogin(Model):
    """Permission to answer the prompts of one login. `jobferry login` makes these. They hold no answer."""

    metadata: Metadata
    spec: LoginSpec
    """The backend, and who may answer."""
    status: LoginStatus = Field(default_factory=LoginStatus)
    """The operator's answer."""
