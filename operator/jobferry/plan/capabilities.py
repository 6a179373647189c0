"""What a type of backend declares about itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from jobferry.plan import fields
from jobferry.plan.hazards import Hazard
from jobferry.plan.native import Splitter


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """Says which fields and native options a type of backend understands. It needs no connection."""

    honours: frozenset[str]
    """The paths under spec that it implements, such as resources.disk. `plan/fields.py` has common sets.

    A job that uses any other field fails as Unsupported, unless that is in `fields.ON_EVERY_BACKEND`.
    """
    runs_containers: bool = False
    """Every job is a container, so it needs an image and can be privileged."""
    runs_nothing: bool = False
    """Jobs are only simulated, so privileged mode and any scheduler's directives do no harm."""
    has_site: bool = True
    """It reaches a system outside the cluster, or runs that system's commands."""
    shares_folder: bool = True
    """The tasks of an array all see one folder, in which they can note what they deliver."""
    directive: str | None = None
    """What begins a line of options in a script, such as #SBATCH."""
    split_options: Splitter | None = None
    """Parses the words of `nativeArgs` and of directives."""
    shell: str = "/bin/sh"
    """Runs a script that has directives, but no #! line."""
    hazards: tuple[Hazard, ...] = ()
    name_variables: tuple[str, ...] = ()
    """Those in which a job finds its name."""
    submit_variable: str = ""
    """The variable that holds the folder where the job was submitted."""
    placeholders: Mapping[str, str] = field(default_factory=dict)
    """Shell expressions for what the scheduler would expand in the name of an output file, such as %j."""
    file_names: Mapping[str, str] = field(default_factory=dict)
    """By stream, a shell expression for the file that the scheduler makes where an option names a folder."""
    joins_streams: bool = False
    """Errors go to the output file that an option names, unless another names a file for them."""
    appending: frozenset[str] = frozenset()
    """The options under which the scheduler adds to an output file, where it would otherwise replace it."""

    def refused(self, paths: Iterable[str]) -> frozenset[str]:
        """Those of these paths that it does not honour. A refused field stands for its own fields too."""
        rest = set(paths) - self.honours - fields.ON_EVERY_BACKEND
        return frozenset(path for path in rest if path.rpartition(".")[0] not in rest)

    @property
    def has_login(self) -> bool:
        """True if the operator can read and write files on its site at any time."""
        return self.honours >= fields.WITH_LOGIN

    @property
    def unsupported(self) -> frozenset[str]:
        """Every field of a spec that it refuses."""
        return self.refused(fields.every_path())
