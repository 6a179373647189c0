"""A site with modules, on which a script runs by the scheduler's own command and through jobferry."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from jobferry import sandbox
from jobferry.conversion.manifest import convert
from tests.harness.waiting import eventually
from tests.servers import modules

# A site's /bin/sh is dash here, which can read neither `export -f` nor the lines for modules.
FUNCTIONS = """
greet() { echo "hello $*"; }
export -f greet
unexported() { echo "not exported"; }
export XDG_CACHE_HOME=$HOME/cache SQUEUE_SORT=-i
"""
_SLURM_FIELDS = (
    "Partition|Account|TimeLimit|NumNodes|NumCPUs|NumTasks|CPUs/Task"
    "|MinMemory(Node|CPU)|OverSubscribe|TresPerNode"
)
# Each script ends by writing down its variables and its allocation.
_PROBES = {
    "slurm": (
        "$SLURM_ARRAY_TASK_ID",
        # An array's last task has the array's own id, for which scontrol shows every task.
        """scontrol show job "$SLURM_JOB_ID" | awk -v RS= -v own="JobId=$SLURM_JOB_ID" '$1 == own'"""
        f' | grep -oE "(^| )(({_SLURM_FIELDS})=[^ ]*|Comment=.*)"'
        # A job without a comment of its own gets one that says where it came from.
        ' | grep -v "Comment=jobferry cluster="',
    ),
    "sge": (
        "$SGE_TASK_ID",
        'echo "$NSLOTS $QUEUE $PE"; own=${SGE_JOB_SPOOL_DIR##*/}; qstat -j "${own%.*}" | grep resource_list:',
    ),
}
# Slurm's backfill rewrites the limit of a job that has none.
_NO_LIMIT = "365-00:00:00", "UNLIMITED"
_IDS = ("SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID", "JOB_ID")


@dataclass
class Result:
    files: dict
    """The text of each file, by its path."""
    variables: dict
    """By task and name."""


class Site:
    def __init__(self, system, target):
        self.type, self.target, self.login = system.type, target, target.login
        self.extra = (
            {*re.findall(r"^(\w+)=", self.login.sh("env"), re.MULTILINE)} if self.type == "sge" else ()
        )
        """The login's variables. A job gets them without -V too, as the manual says."""

    @classmethod
    @contextlib.contextmanager
    def start(cls, system):
        """It has a home folder of its own, so that its profile reaches no other test."""
        options = {"version": system.version} if system.version else {}
        with (
            sandbox.workspace() as directory,
            system.kind.start(SimpleNamespace(directory=directory), **options) as target,
        ):
            with Path(target.home, ".profile").open("a") as profile:
                profile.write(modules.install(directory) + FUNCTIONS)
            yield cls(system, target)

    def folder(self):
        """A folder to submit from, with a file and a subfolder."""
        folder = self.target.folder()
        self.login.sh(f"cd {folder} && mkdir sub && echo data >input.txt")
        return folder

    def submit(self, text, name, folder):
        """Submit a script by the scheduler's own command, and return its id."""
        path = f"{self.target.folder()}/{name}"
        self.login.write(path, text)
        command = "sbatch --parsable" if self.type == "slurm" else "qsub -terse"
        return re.match("[0-9]+", self.login.sh(f"cd {folder} && {command} {path}"))[0]

    def await_all(self):
        """Wait until the queue is empty. Slurm would keep a job that is requeued waiting for two minutes."""
        if self.type == "slurm":
            # A node revokes the first run's credential to the second, and kills a run that is no later.
            requeued = (
                "SLURM_TIME_FORMAT=%s squeue --me -h -o '%i %T %r %V' | awk -v now=$(date +%s)"
                """ '$2 == "PENDING" && $3 == "BeginTime" && now > $4 + 1 { print $1 }'"""
            )
            listing = (
                f"for id in $({requeued}); do scontrol update job=$id StartTime=now; done; squeue --me -h"
            )
        else:
            listing = "qstat"
        eventually(lambda: not self.login.sh(listing).strip())

    def three_ways(self, namespace, path):
        """Run a script by hand, pasted into a BatchJob and converted, and return what each has left."""
        task, allocation = _PROBES[self.type]
        text = f'{path.read_text()}env -0 >"variables.{task}"\n({allocation}; true) >"allocation.{task}"\n'
        folders = {way: self.folder() for way in ("by hand", "pasted", "converted")}
        self.submit(text, path.name, folders["by hand"])
        spec = convert(text, name=path.name, backend="site", kind=None)[0]["spec"]
        jobs = [
            # A pasted script has no file, so the BatchJob's name stands for that.
            self.target.job(namespace, path.name, script=text, workingDir=folders["pasted"]),
            namespace.job(spec | {"workingDir": folders["converted"]}),
        ]
        for job in jobs:
            job.until(lambda status: status["phase"] != "Pending")
        self.await_all()
        assert [job.outcome() for job in jobs] == [("Completed", 0)] * 2, [job.status for job in jobs]
        return {way: _result(Path(folder)) for way, folder in folders.items()}


def _result(folder):
    """Read a folder, with a word in place of its own path and of the job's id."""
    texts = {
        str(path.relative_to(folder)): path.read_text().replace(str(folder), "FOLDER").replace(*_NO_LIMIT)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    variables = {
        (path, name): value
        for path in [path for path in texts if "variables." in path]
        for name, _, value in (entry.partition("=") for entry in texts.pop(path).split("\0")[:-1])
    }
    first = min(path for path, _ in variables)
    own = next(variables[first, name] for name in _IDS if (first, name) in variables)
    files = {
        re.sub(rf"(run_|log_|\.[oe]){own}(?![0-9])", r"\1ID", path): text for path, text in texts.items()
    }
    return Result(files, variables)
