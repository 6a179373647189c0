"""Leads from a task's index and an attempt's number to its folder, which status forgets.

A plain job notes its own attempts, as each task did before format 6. The submissions of an array are listed
in one file, which only the login node writes, since appends from several nodes get lost on NFS.
"""

import bisect
import re
from collections.abc import Iterator, Sequence
from shlex import join, quote

from jobferry.api import indexes
from jobferry.api.token import PATH_SAFE_TOKEN, Token
from jobferry.jobscript.layout import JobFolder
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.plan.model import Plan

_LINE = re.compile(f"^([0-9]{{1,9}}) ({PATH_SAFE_TOKEN})$", re.MULTILINE)
_SUBMISSION = re.compile(r"([0-9]{1,9}) (jf[a-z2-7]{12}\.[0-9]{1,3}) ([-,0-9]+) \.")
_RANGE = re.compile("([0-9]{1,7})(?:-([0-9]{1,7}))?")


def place(run: int, index: int | None) -> list[str]:
    """Return the steps from the job's folder to a task's own file."""
    return [f"attempts-{run}", str(index or 0)]


def list_place(run: int) -> list[str]:
    """Return the steps from the job's folder to the list of an array's submissions."""
    return [f"attempts-{run}", "submissions"]


def note(job: JobFolder, run: int, attempt: int, token: Token) -> str:
    """Build the line by which a plain job adds itself to its file."""
    folder, name = place(run, None)
    path = quote(f"{job.path}/{folder}")
    return f"{{ mkdir -p {path} && echo '{attempt} {token}' >>{path}/{name}; }} 2>/dev/null\n"


def listing(job: JobFolder, plan: Plan, first: Token, tasks: int) -> str:
    """Build the call that lists a submission: its attempt's number, its first token and its indexes."""
    path = "/".join([job.path, *list_place(plan.job.status.run or 1)])
    return join(["jf_add_line", path, f"{plan.attempt} {first} {indexes.ranges(tasks, 8 * LARGEST_BATCH)} ."])


def submitted(
    text: str, wanted: Sequence[int], *, latest_only: bool = False
) -> Iterator[tuple[int, Token, int]]:
    """Yield the index, the token and the attempt's number for each time that a wanted task was submitted.

    The latest come first.
    """
    left = sorted(wanted)
    for line in filter(None, map(_SUBMISSION.fullmatch, reversed(text.split("\n")))):
        first, before = Token(line[2]), 0
        for low, high in _RANGE.findall(line[3])[:LARGEST_BATCH]:
            span = range(int(low), int(high or low) + 1)
            chosen = slice(bisect.bisect_left(left, span.start), bisect.bisect_left(left, span.stop))
            yield from (
                (index, first.shifted(before + index - span.start), int(line[1])) for index in left[chosen]
            )
            if latest_only:
                del left[chosen]
            before += len(span)


def array_id(job: JobFolder, run: int, variable: str, own: str) -> str:
    """Build the line that gives all of a run's tasks one id in `variable`: the first task's `own`."""
    link = quote(f"{job.path}/{place(run, None)[0]}/array-id")
    failure = 'jf_fail 255 "cannot note the id of its array"'
    return f'{variable}=$(jf_array_id {link} "{own}") || {failure}; export {variable}'


def parse(text: str) -> dict[str, int]:
    """Read the attempts' numbers by token, oldest first. A job can write anything in the file."""
    return {token: int(number) for number, token in _LINE.findall(text)}
