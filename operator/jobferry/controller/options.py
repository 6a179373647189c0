"""The flags of `jobferry operator`."""

import hashlib
from dataclasses import dataclass

from jobferry.backends.contract import DEFAULT_CLUSTER_NAME
from jobferry.transport.allowed_hosts import AllowedHosts


@dataclass(frozen=True, kw_only=True)
class Options:
    """Holds the settings that the operator was started with."""

    allow_local: bool = False
    allowed_hosts: AllowedHosts | None = None
    namespaces: tuple[str, ...] = ()
    """Empty for all."""
    leader_elect: bool = False
    listen: tuple[str, int] | None = None
    virtual_nodes: tuple[str, int] | None = None
    """Where the logs of their pods are served."""
    service: str | None = None
    cluster_name: str = DEFAULT_CLUSTER_NAME

    @property
    def suffix(self) -> str:
        """Return a suffix for names that depends on the watched namespaces, and is empty for all of them.

        It tells this operator's lease and hints from those of an operator for other namespaces.
        """
        digest = hashlib.sha256(" ".join(sorted(set(self.namespaces))).encode()).hexdigest()
        return f"-{digest[:8]}" if self.namespaces else ""
