"""The line that a node adds to a job's output when it enforces a limit. It outlasts the server's memory."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import join

from jobferry.api.status import Reason
from jobferry.api.token import ISSUED_TOKEN, Token
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.driver import ListedJob, token_in
from jobferry.backends.scheduler.pbs_family.records import JOB_ID, index_in
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.lifecycle.evidence import Observation, Stage
from jobferry.transport.shell_source import load

_FUNCTION = load(__package__, "notices.sh")
_LINE = re.compile(rf"^({ISSUED_TOKEN}) ({JOB_ID}) (.+)\n", re.MULTILINE)
_REASONS = {
    r"p?v?mem\b.* exceeded limit|Cgroup mem\w* limit exceeded": Reason.OOM_KILLED,
    r"(walltime|p?cput)\b.* exceeded limit": Reason.DEADLINE_EXCEEDED,
}


def step(handles: Sequence[Handle]) -> str:
    """Build the step that prints the notices in these attempts' folders."""
    return "\n".join([_FUNCTION, *map(_call, handles)])


def _call(handle: Handle) -> str:
    """Build the call of jf_notices for one attempt.

    An element's output is in the folder of its array's first task, and its name ends with -INDEX.
    """
    token, ending = handle.token, ""
    if (index := index_in(handle.native_id or "")) is not None:
        token, ending = token_in(token, -index), f"-{index}"
    folder = AttemptFolder(JobFolder(handle.folder or ""), token)
    return join(["jf_notices", handle.token, handle.native_id or "", folder.path, ending])


def applied(entries: Sequence[ListedJob], output: str) -> list[ListedJob]:
    """Add the notices' verdicts to the entries for which the server gives none."""
    jobs = {(entry.token, entry.observation.native_id): entry.observation for entry in entries}
    for token, native_id, words in _LINE.findall(output):
        reason = next((reason for pattern, reason in _REASONS.items() if re.match(pattern, words)), None)
        seen = jobs.get((token, native_id), Observation(stage=Stage.ENDED, native_id=native_id))
        if reason and seen.stage is Stage.ENDED and seen.reason in (None, Reason.ERROR):
            jobs[token, native_id] = replace(seen, reason=reason, detail=words[:200])
    return [ListedJob(Token(token), seen) for (token, _), seen in jobs.items()]
