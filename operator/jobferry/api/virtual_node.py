"""The settings of the Node that a ClusterBatchBackend can offer to ordinary pods."""

from pydantic import Field

from jobferry.api.references import Name
from jobferry.api.schema import Line, Model


class ClaimFolder(Model):
    """The folder on the site that stands for a PersistentVolumeClaim."""

    namespace: Name
    """The claim's namespace."""
    name: Name
    """The claim's name."""
    path: Line = Field(pattern="^~?/")
    """An absolute path on the compute nodes, or one that starts with ~/."""
    read_only: bool = False
    """Forbid writes, whatever a pod asks for."""


class VirtualNode(Model):
    """A Node and a RuntimeClass, both named jobferry-NAME, whose pods run as this backend's jobs."""

    claims: list[ClaimFolder] = Field(default_factory=list, max_length=1000)
    """The claims that pods may mount."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Further labels of the Node, for pods that have a nodeSelector."""
    max_pods: int = Field(default=10_000, ge=1, le=100_000)
    """The most pods that are bound to it at once. By default, 10000."""
