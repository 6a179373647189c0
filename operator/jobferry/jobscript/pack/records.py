"""Parses the records of packed tasks. A job can write any of it, so all of it is untrusted.

Each allocation adds to a file of its own in each batch, since appends from several nodes get lost on NFS:

    S POSITION                 the task has started
    R POSITION                 it has not, and never will
    E POSITION .               it has succeeded, and has no outputs
    X POSITION CODE SIGNAL INTERRUPTION -FLAGS TEXT .
    closed                     the worker has ended, and has accounted for all that it claimed

The flags are t and m for its time and memory, w for a warning, and o if the text is the report of its
outputs, with carriage returns for line ends. Any other text says why it could not start.
"""

import re
from dataclasses import dataclass, field
from functools import partial

from jobferry.api import indexes
from jobferry.api.status import Reason
from jobferry.jobscript.records import parse_report
from jobferry.lifecycle.evidence import NO_REPORT, Record, Staged, TaskEnd

_POSITION = "(0|[1-9][0-9]{0,2})"
_SIGNAL = "(-|[A-Z0-9+-]{1,10})"
_STARTED, _RETURNED, _SUCCEEDED = (
    re.compile(f"^{form.format(_POSITION)}$", re.MULTILINE) for form in ("S {}", "R {}", r"E {} \.")
)
_ENDED = re.compile(
    rf"^X {_POSITION} ([0-9]{{1,2}}|1[0-9][0-9]|2[0-4][0-9]|25[0-5]) {_SIGNAL} {_SIGNAL} -([tmwo]*) (.*) \.$",
    re.MULTILINE,
)
_CLAIM = re.compile(rf"^{_POSITION} ([0-9]{{1,4}}) (\S{{1,40}})$", re.MULTILINE)


@dataclass(frozen=True)
class Records:
    """Holds what one allocation has noted in one batch. Its sets are of positions."""

    started: int = 0
    returned: int = 0
    succeeded: int = 0
    ends: dict[int, TaskEnd] = field(default_factory=dict)
    is_closed: bool = False
    size: int = 0


def parse(text: str, allocation: str) -> Records:
    """Read a file of records. A line that is cut off or damaged says nothing."""
    started, returned, succeeded = (
        indexes.of(map(int, form.findall(text))) for form in (_STARTED, _RETURNED, _SUCCEEDED)
    )
    ends = {}
    for position, code, signal, interruption, flags, words in _ENDED.findall(text):
        read = partial(_record, int(code), signal, interruption, flags, words)
        outputs = read()[0].outputs if (code, interruption, flags) == ("0", "-", "o") else None
        if outputs and not outputs.error:
            succeeded |= 1 << int(position)
        else:
            ends[int(position)] = TaskEnd(allocation, interruption != "-", read)
    # NFS shows a page that has not arrived as zeros, and that page may say that a task has started.
    is_whole = "\0" not in text
    return Records(
        started=started,
        returned=returned if is_whole else 0,
        succeeded=succeeded & ~indexes.of(ends),
        ends=ends,
        is_closed=is_whole and text.endswith("closed\n") and text.split("\n")[-2] == "closed",
        size=len(text),
    )


def _record(
    code: int, signal: str, interruption: str, flags: str, words: str
) -> tuple[Record, Reason | None]:
    has_report = "o" in flags
    error = None if has_report else words[:400] or None
    record = Record(
        exit_code=code,
        signal=None if signal == "-" else f"SIG{signal}",
        interrupted_by=None if interruption == "-" else f"SIG{interruption}",
        warned="w" in flags,
        start_error=error,
        input_error=error.removeprefix("staging: ") if error and error.startswith("staging: ") else None,
        outputs=(parse_report(words.replace("\r", "\n")) or Staged(error=NO_REPORT)) if has_report else None,
    )
    return record, Reason.DEADLINE_EXCEEDED if "t" in flags else Reason.OOM_KILLED if "m" in flags else None


def parse_claims(text: str) -> dict[str, int]:
    """Read what `jf_list_claims` prints: the positions that each allocation has claimed."""
    claimed: dict[str, int] = {}
    for first, size, owner in _CLAIM.findall(text):
        claimed[owner] = claimed.get(owner, 0) | indexes.below(int(size)) << int(first)
    return claimed
