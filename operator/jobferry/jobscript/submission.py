"""Turns submissions into calls of login/submit.sh, and reads what those print."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import join, quote

from jobferry.api.status import Reason
from jobferry.jobscript.job_files import JOB_BODY, JOB_SCRIPT
from jobferry.jobscript.journal import Entry
from jobferry.jobscript.layout import AttemptFolder
from jobferry.lifecycle.evidence import Ambiguous, Retryable, SubmitError
from jobferry.transport.shell import Reply

STAGING_ON_LOGIN = Retryable(Reason.STARTING, "The login node is fetching the job's inputs")
_NO_UPLOAD = Retryable(
    Reason.MISSING_REFERENCE,
    "The site lacks an upload that spec.inputs names. Send it to this backend, in this namespace, with"
    " `jobferry upload`",
    own=True,
)


@dataclass(frozen=True, kw_only=True)
class Submission:
    """One run of the scheduler's submit command, with the files that it needs."""

    folder: AttemptFolder
    number: int
    files: Mapping[str, str | bytes]
    """By name. The job script is written last, so where it exists the rest does."""
    command: str
    """Shell lines that submit the job script, run in the attempt's folder."""
    work_dir: str | None
    """A folder to make."""
    staged: Sequence[str] = ()
    """The positions whose inputs the login node must fetch first. That of a plain job is empty."""
    uploads: Sequence[str] = ()
    """The digests of the uploads that the site must have."""
    entry: Entry | None = None
    """What it compares with the site's journal, and leaves there."""
    listing: str = ":"
    """A call that adds its tasks to their array's list."""

    @property
    def marker(self) -> str:
        """The name of the subfolder for its receipt, which keeps it from being made twice."""
        return f"submission.{self.number}"

    def step(self, *, first: bool, first_of_job: bool) -> str:
        """Builds the step that defines what `jf_submit` needs, and calls it.

        A job's entry goes to the site once per session. If it is not written, none of the job is submitted.
        """
        folder = self.folder
        names = sorted(self.files, key=lambda name: name == JOB_SCRIPT)
        values = {
            "attempt": folder.path,
            "run_folder": self.work_dir or folder.path,
            "spent": folder.job.tombstone,
            "format_mark": folder.job.format_mark,
            "marker": self.marker,
            "is_first": "1" if first else "",
            "is_task": "1" if folder.token.is_task else "",
            "last_line": str(self.files[JOB_SCRIPT]).removesuffix("\n").rpartition("\n")[2],
        }
        trees = [f"{folder.job.uploads}/trees/{digest.partition(':')[2]}" for digest in self.uploads]
        functions = {
            "write": " && ".join(f'{printing(self.files[name])} >"$1"/{name}' for name in names),
            "is_ready": join(["jf_on_login", "inputs", folder.path, *self.staged]) if self.staged else ":",
            "has_uploads": " && ".join([*(join(["test", "-d", tree]) for tree in trees), ":"]),
            "list": self.listing,
            "send": self.command,
            "entry": printing(self.entry.text) if self.entry and first_of_job else "false",
        }
        return "\n".join(
            [
                self.entry.assignments() if self.entry else "jf_journal=",
                *(f"jf_{name}={quote(value)}" for name, value in values.items()),
                *(f"jf_{name}() {{ {body}\n}}" for name, body in functions.items()),
                join(["jf_submit", *(f"{self.marker}/{name}" for name in names)]),
            ]
        )


def preparation(submissions: Sequence[Submission]) -> str:
    """Build the lines that make these submissions' folders, and hold the text that their scripts share."""
    own, work_dirs = [], []
    for one in submissions:
        tombstone, path = one.folder.job.tombstone, one.folder.path
        own += [tombstone, path, tombstone, f"{path}/{one.marker}"]
        own += [tombstone, one.folder.job.journal.rpartition("/")[0]] if one.entry else []
        work_dirs += [tombstone, one.work_dir] if one.work_dir else []
    return "\n".join(
        [f"jf_body={quote(JOB_BODY)}", join(["jf_make", "-m700", *own]), join(["jf_make", "", *work_dirs])]
    )


def outcome(step: Reply) -> Reply | SubmitError | None:
    """Read the submit command's reply from what a step printed. None if the session had no time for it."""
    if step.out == "later\n":
        return None
    if not step.out:
        return Retryable(Reason.BACKEND_NOT_READY, f"Cannot write the job's files: {step.words}", own=True)
    if step.out == "missing\n":
        return _NO_UPLOAD
    if step.out == "staging\n":
        return STAGING_ON_LOGIN
    whole = re.fullmatch(r"receipt\n(.*)\nexit (\d{1,3})\n", step.out, re.DOTALL)
    return Reply(int(whole[2]), whole[1]) if whole else Ambiguous("an earlier submission left no receipt")


def printing(content: str | bytes) -> str:
    """Build a command that prints this content. A job script's body goes to the site once per session."""
    if isinstance(content, str) and content.endswith(JOB_BODY):
        return f'printf %s {quote(content.removesuffix(JOB_BODY))} "$jf_body"'
    # Each quote would be quoted again around the step, and bash takes quadratic time over many of them.
    if isinstance(content, str):
        escaped = content.replace("\\", "\\\\").replace("'", "\\0047")
        return f"printf %b '{escaped}'"
    octal = re.sub(rb"[^A-Za-z0-9 ]", lambda byte: b"\\%03o" % byte[0][0], content)
    return f"printf '{octal.decode()}'"
