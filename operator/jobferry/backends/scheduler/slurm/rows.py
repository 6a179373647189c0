"""Reads the rows of squeue and sacct, in the forms of every release from 20.11 on."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice

from jobferry.api.token import ISSUED_TOKEN, Token
from jobferry.backends.scheduler.driver import ListedJob, garbled, token_in
from jobferry.backends.scheduler.slurm import states
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import Observation, Stage

SQUEUE_FIELDS = "JobArrayID:|,Name:|,State:|,exit_code:|,NodeList:|,Reason:|,StartTime:|,WorkDir:|"
SQUEUE_HEADER = "JOBID|NAME|STATE|EXIT_CODE|NODELIST|REASON|"
"""The start of the header."""
SACCT_FIELDS = "JobID,JobName,State,ExitCode,NodeList,WorkDir"

_RANGE = r"\d{1,9}(?:-\d{1,9}(?::[1-9]\d{0,8})?)?"
_ELEMENTS = rf"_\[(?P<ranges>{_RANGE}(?:,{_RANGE})*)(?:%\d+)?\]"
# A job, one or several elements of an array, or a part of a heterogeneous job.
_ID = rf"(?P<job>\d+)(?:_(?P<tasks>\d{{1,9}})|{_ELEMENTS}|\+(?P<part>\d+))?"
_START = rf"{_ID}\|(?P<name>.*?)\|(?P<state>[A-Z_]+|\?)"
_FOLDER = r"(?:(?P<folder>/.*)?\|)?"
_START_TIME = r"(?:(?:(?P<start>[0-9]{10})|[0-9T:-]+|N/A|Unknown|None)\|)?"
_CODES = r"(?P<code>\d{1,3}):(?P<signal>\d{1,3})"
# Up to 22.05, squeue prints the raw wait status. From 23.02 it prints CODE:SIGNAL, or nothing, as sacct does.
_SQUEUE_ROW = re.compile(
    rf"{_START}\|(?:{_CODES}|(?P<status>-?\d{{1,10}}))?\|(?P<nodes>[^|]*)\|(?P<why>.*?)\|{_START_TIME}{_FOLDER}",
    re.ASCII,
)
_SACCT_ROW = re.compile(rf"{_START} ?(?P<why>[^|]*)\|(?:{_CODES})?\|(?P<nodes>[^|]*)\|{_FOLDER}", re.ASCII)
# Slurm resolves links, so nothing is known about the folders above.
_ATTEMPT_FOLDER = re.compile(rf"/({ISSUED_TOKEN}(?:/[0-9]{{1,4}})?)$")


def queued(line: str) -> list[ListedJob]:
    """Read the jobs in a line of squeue's output."""
    row = _SQUEUE_ROW.fullmatch(line) if line.endswith("|") else None
    if row is None:
        return _unreadable(line)
    if row["status"] is None:
        seen = _observation(row, row["code"], row["signal"])
    else:
        status = int(row["status"])
        # A negative status is Slurm's mark for none.
        seen = _observation(row, *((status >> 8 & 255, status & 127) if status >= 0 else (None, None)))
    if row["start"] and seen.stage is Stage.WAITING:
        seen = replace(seen, estimated_start=datetime.fromtimestamp(int(row["start"]), UTC))
    return _entries(row, seen)


def accounted(line: str) -> list[ListedJob]:
    """Read the jobs in a line of sacct's output."""
    row = _SACCT_ROW.fullmatch(line) if line.endswith("|") else None
    if row is None:
        return _unreadable(line)
    seen = _observation(row, row["code"], row["signal"])
    # Older releases show 137 as 9, so sacct's code cannot stand in for the job's record.
    return _entries(row, replace(seen, exit_code=None) if seen.exit_code and not seen.signal else seen)


def _observation(row: re.Match[str], code: str | int | None, signal: str | int | None) -> Observation:
    return states.observation(
        row["job"],
        row["state"],
        why=row["why"],
        nodes=row["nodes"],
        code=None if code is None else int(code),
        signal=int(signal or 0),
    )


def _entries(row: re.Match[str], seen: Observation) -> list[ListedJob]:
    """Make an entry for each task that a row stands for."""
    # The batch script of a heterogeneous job runs in its first part.
    if int(row["part"] or 0):
        return []
    # A job can have any name, and change it. The name counts only where a site has changed the folder.
    folder = _ATTEMPT_FOLDER.search(row["folder"] or "")
    token = Token(folder[1].replace("/", ".")) if folder else token_in(row["name"])
    name = "" if token else row["name"]
    if not (tasks := row["tasks"] or row["ranges"]):
        return [ListedJob(token, seen, name=name)]
    # Only an array that is not jobferry's can be long enough to be cut.
    numbers = islice(chain.from_iterable(map(_numbers, tasks.split(","))), LARGEST_BATCH)
    return [
        ListedJob(token.shifted(n), replace(seen, native_id=f"{row['job']}_{n}"), name=name) for n in numbers
    ]


def _numbers(span: str) -> range:
    """Read a range of the form 4, 4-9 or 4-9:2."""
    bounds, _, step = span.partition(":")
    first, _, last = bounds.partition("-")
    return range(int(first), int(last or first) + 1, int(step or 1))


def _unreadable(line: str) -> list[ListedJob]:
    return [entry] if (entry := garbled(line)) else []
