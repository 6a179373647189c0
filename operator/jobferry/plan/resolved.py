"""What a job takes from other objects, read just before it is submitted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from jobferry.api.files import Input
from jobferry.api.job import JobSpec
from jobferry.api.references import KeyReference
from jobferry.api.versions import UpstreamRun
from jobferry.plan.masks import Masks

Row = Mapping[str, str]


def values_part(config_map: str) -> str:
    """Name the part of a run's snapshot that has the script, variables and inputs from this ConfigMap."""
    return f"values/{config_map}"


def volume_part(config_map: str) -> str:
    """Name the part of a run's snapshot that a pod mounts in place of this ConfigMap."""
    return f"volume/{config_map}"


@dataclass(frozen=True)
class Counterpart:
    """Where one task finds the files of its counterpart in another array."""

    origin: str
    """A URL, or what follows the other job's folder in the path."""
    name: str = ""
    """The file's name, unless the origin is a folder."""
    tasks: str = ""
    """As in `ResolvedInput`."""


@dataclass(frozen=True, kw_only=True)
class ResolvedInput:
    """An input, with all that it refers to looked up."""

    input: Input
    content: bytes | None = field(default=None, repr=False)
    folder: str | None = None
    """Of another job on the same site."""
    owners: Sequence[str] = ()
    """The job that owns `folder`, and those that its own links lead to."""
    literal: bool = False
    """Its URL comes from another job, and has no variables."""
    run_tag: str = ""
    """The tag of that job's run, which tells its files from those that its other runs have left."""
    tasks: str = ""
    """The indexes of that job's tasks whose files do not count, or = and the only one whose files do."""
    counterpart: Callable[[int], Counterpart] | None = None
    """Gives a task's own origin by its index, where the other job is followed task by task."""
    may_lack_folder: bool = False
    """That job's tasks were packed, so one that has written nothing has no folder."""


@dataclass(frozen=True, kw_only=True)
class ResolvedReferences:
    """The values that a job takes from Secrets, ConfigMaps and other jobs."""

    script: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Mapping[str, KeyReference] = field(default_factory=dict)
    """The variables whose values come from Secrets."""
    rows: Sequence[Row] = ()
    sources: Sequence[ResolvedInput] = ()
    credentials: Mapping[str, Mapping[str, bytes]] = field(default_factory=dict, repr=False)
    """The Secrets of the stores, by name."""
    masks: Masks = field(default_factory=Masks)
    upstreams: tuple[UpstreamRun, ...] = ()
    """The runs of other jobs that the sources come from."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """The ConfigMaps that hold the run's snapshot, by part. A kubelet reads these, and not the originals."""

    @property
    def reads(self) -> tuple[str, ...]:
        """The jobs whose folders the inputs lead to, those that are linked directly first."""
        direct = [one.owners[0] for one in self.sources if one.owners]
        return tuple(dict.fromkeys([*direct, *(owner for one in self.sources for owner in one.owners)]))

    @classmethod
    def inline(cls, spec: JobSpec) -> "ResolvedReferences":
        """Return the values of a job that refers to no other object."""
        return cls(script=spec.script, env={variable.name: variable.value for variable in spec.env})
