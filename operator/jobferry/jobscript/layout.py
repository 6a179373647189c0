"""Where things are under a backend's workRoot. Later releases must be able to read all of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from jobferry.api.formats import FORMAT
from jobferry.api.job import BatchJob
from jobferry.api.keys import folder_name
from jobferry.api.token import Token

# A file's name has at most 255 bytes, and a job's up to 253.
_NAME_LENGTH = 100
FORMAT_MARKS = [f"format.{number}" for number in range(FORMAT, 0, -1)]
FOLDER_NAME = r"[a-z0-9][-.a-z0-9]{0,127}"


@dataclass(frozen=True)
class JobFolder:
    """A job's folder: ROOT/jobs/NAMESPACE/NAME-UID, with .N added where N earlier ones have expired."""

    path: str

    @classmethod
    def of(cls, job: BatchJob, root: str) -> "JobFolder":
        metadata, expiries = job.metadata, job.status.expiries
        name = f"{metadata.name[:_NAME_LENGTH]}-{job.folder_id}" + (f".{expiries}" if expiries else "")
        return cls(f"{root}/jobs/{metadata.namespace}/{name}")

    @property
    def root(self) -> str:
        return str(PurePosixPath(self.path).parents[2])

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def namespace(self) -> str:
        return PurePosixPath(self.path).parent.name

    @property
    def owner(self) -> str:
        """The short UID of the job that the folder was made for."""
        return self.name.rpartition("-")[2].partition(".")[0]

    @property
    def tombstone(self) -> str:
        """The file that marks the folder as removed. It voids every claim in a folder that is made again."""
        return f"{self.root}/spent/{self.name}"

    @property
    def uploads(self) -> str:
        """The folder with the uploads of the job's namespace."""
        return uploads_folder(self.root, self.namespace)

    @property
    def journal(self) -> str:
        """The job's entry in the journal: ROOT/runs/NAMESPACE/NAME/UID. It can outlive the folder."""
        return f"{self.root}/runs/{journal_name(self.namespace, self.name.rpartition('-')[0])}/{self.owner}"

    @property
    def orphan_mark(self) -> str:
        """The file that says which attempts the job left in a scheduler when it was orphaned."""
        return f"{self.root}/orphans/{self.name}"

    @property
    def format_mark(self) -> str:
        """The empty file that says that this release's format has been used in the folder."""
        return f"{self.path}/{FORMAT_MARKS[0]}"

    def work_dir(self, run: int) -> str:
        return f"{self.path}/run-{run}"

    def shared_copy(self, run: int, upload: str) -> str:
        """The copy of an upload that a run's tasks share."""
        return f"{self.path}/shared-{run}-{upload[-16:]}"

    def ledger(self, run: int) -> str:
        """The folder in which an array's tasks note the URLs that they deliver to."""
        return f"{self.path}/delivered-{run}"

    def failures(self, run: int) -> str:
        return f"{self.path}/failures-{run}.tsv"


@dataclass(frozen=True)
class AttemptFolder:
    """An attempt's folder inside its job's, with its scripts, claim, logs and exit record."""

    job: JobFolder
    token: Token

    @property
    def path(self) -> str:
        """TOKEN, or BATCH/POSITION for a task of an array."""
        return f"{self.job.path}/{self.token.joined_by('/')}"


def journal_name(namespace: str, name: str) -> str:
    """Return the path from ROOT/runs to the folder with the entries of all jobs of this name."""
    return f"{namespace}/{name[:_NAME_LENGTH]}"


def task_folder(variables: Mapping[str, str]) -> str:
    """Return the name of the working folder of the task that has these variables."""
    return folder_name(variables.get("JOBFERRY_KEY") or variables["JOBFERRY_INDEX"])


def uploads_folder(root: str, namespace: str) -> str:
    return f"{root}/uploads/{namespace}"


def hints_folder(root: str, backend_uid: str) -> str:
    return f"{root}/hints/{backend_uid}"
