"""Leads from a task's index and an attempt's number to its folder, which status forgets.

Each task has a file of its own, since appends from several nodes to one file get lost on NFS.
"""

import re
from collections.abc import Mapping
from shlex import quote

from jobferry.api.token import PATH_SAFE_TOKEN, Token
from jobferry.jobscript.layout import JobFolder

_LINE = re.compile(f"^([0-9]{{1,9}}) ({PATH_SAFE_TOKEN})$", re.MULTILINE)


def place(run: int, index: int | None) -> list[str]:
    """Return the steps from the job's folder to a task's file."""
    return [f"attempts-{run}", str(index or 0)]


def note(job: JobFolder, run: int, attempt: int, indexes: Mapping[Token, int | None]) -> str:
    """Build the lines by which a job adds itself to its task's file. `indexes` is by token."""
    folder = quote(f"{job.path}/{place(run, None)[0]}")
    cases = "".join(
        f"'{token.position_text}') jf_note {token} {index or 0} ;;\n" for token, index in indexes.items()
    )
    return (
        f'jf_note() {{ mkdir -p {folder} && echo "{attempt} $1" >>{folder}/"$2"; }} 2>/dev/null\n'
        f"case $jf_position in\n{cases}esac\n"
    )


def array_id(job: JobFolder, run: int, variable: str, own: str) -> str:
    """Build the line that gives all of a run's tasks one id in `variable`: the first task's `own`."""
    link = quote(f"{job.path}/{place(run, None)[0]}/array-id")
    failure = 'jf_fail 255 "cannot note the id of its array"'
    return f'{variable}=$(jf_array_id {link} "{own}") || {failure}; export {variable}'


def parse(text: str) -> dict[str, int]:
    """Read the attempts' numbers by token, oldest first. A job can write anything in the file."""
    return {token: int(number) for number, token in _LINE.findall(text)}
