"""The settings that only one type of backend has. Each goes under the type's name in a backend's spec."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.schema import Line, Model, Size, Word, explained, rule


class ApptainerSettings(Model):
    """How a batch system runs a job's image with Apptainer."""

    program: Line = "apptainer"
    """Its name or path, such as singularity. By default, apptainer."""
    binds: list[Line] = Field(default_factory=list, max_length=64)
    """Further paths of the node to show in the container, as --bind takes them."""
    args: list[Line] = Field(default_factory=list, max_length=64)
    """Further options for `apptainer exec`."""


class SlurmSettings(Model):
    """The settings of a backend of type slurm."""

    rules: ClassVar = [
        rule(
            "!has(self.cluster) || self.cluster.lowerAscii() != 'all'",
            "must name one cluster; give each its own backend, and join them in a pool",
            fieldPath=".cluster",
        )
    ]

    cluster: (
        Annotated[
            str,
            Field(
                max_length=64, pattern=explained("^[A-Za-z0-9_][A-Za-z0-9_.-]*$", "one name, such as gpu2")
            ),
        ]
        | None
    ) = None
    """The cluster for every command's --clusters, where a site has several. By default, the login node's."""


class LsfSettings(Model):
    """The settings of a backend of type lsf."""

    memory_unit: Literal["KB", "MB", "GB", "TB"] | None = None
    """The site's LSF_UNIT_FOR_LIMITS. By default it is read from the site."""


class SgeSettings(Model):
    """The settings of a backend of type sge."""

    parallel_environment: Word = "smp"
    """The parallel environment for jobs of more than one CPU on one node. By default, smp."""
    memory_resource: Word = "h_vmem"
    """The resource that `resources.memory` asks for. By default, h_vmem."""
    gpu_resource: Word = "gpu"
    """The resource that `resources.gpu` asks for. By default, gpu."""


class ShellSettings(Model):
    """The settings of a backend of type shell."""

    cpu: int | None = Field(default=None, ge=1, le=1_000_000)
    """The CPUs that running jobs may add up to. By default, all of the host's."""
    memory: Size | None = None
    """The memory that running jobs may add up to. By default, all of the host's."""
