"""The BackendAccount resource, in which a namespace sees the state of its own login."""

from pydantic import Field

from jobferry.api.backend import SiteStatus
from jobferry.api.meta import Metadata
from jobferry.api.references import Name
from jobferry.api.schema import Model


class AccountSpec(Model):
    """Says which backend an account is on."""

    backend: Name
    """The ClusterBatchBackend, whose name this object has too."""


class AccountStatus(SiteStatus):
    """Whether the namespace's login works."""

    user: str | None = None
    """The account on the site, from the `username` of the namespace's Secret."""
    orphans: bool | None = None
    """Orphans still have Secrets on the site, so the operator stays connected until those have ended."""


class BackendAccount(Model):
    """A namespace's login on a backend with `credentials: PerNamespace`. The operator makes these."""

    metadata: Metadata
    spec: AccountSpec
    """The backend."""
    status: AccountStatus = Field(default_factory=AccountStatus)
    """The state of the login, as of the last time that the namespace had work."""
