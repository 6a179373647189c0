"""Writes and reads a job's entry in the site's journal: its status as of its latest submission.

An entry has two lines. The first is for login/journal.sh, and has the lineage's serial and head, the id of
the backend that wrote it, and the folder's name. The second has the job's name and status, as JSON.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from shlex import quote

from pydantic import ValidationError

from jobferry.api import names
from jobferry.api.campaign import MAX_PACKED_TASKS
from jobferry.api.formats import FORMAT
from jobferry.api.job import BatchJob
from jobferry.api.lineage import KNOWN_TOKENS, Lineage
from jobferry.api.schema import Model
from jobferry.api.status import JobStatus
from jobferry.api.token import PATH_SAFE_TOKEN
from jobferry.jobscript.layout import FOLDER_NAME, JobFolder
from jobferry.lifecycle import adoption
from jobferry.lifecycle.evidence import EarlierRun, Found
from jobferry.transport.shell import TIMEOUT

# In place of a folder's name, so that the entry does not go with any folder.
_NO_FOLDER = "-"
# In place of a token, where the status is of format 1.
_NO_HEAD = "-"
# As long as a session may take, so that a beat is never taken for later than it was.
_REPLY_AGE = TIMEOUT
_ENTRY = re.compile(r"([^\n]*)\n([^\n]*)\n?(.*)", re.DOTALL)
_BEAT = re.compile(r"([0-9]{1,12}) ([0-9]{1,9})")


class _Stored(Model):
    name: str
    status: JobStatus


@dataclass(frozen=True)
class Entry:
    """Holds what a submission compares with the journal, and then leaves in it."""

    folder: JobFolder
    lineage: Lineage
    text: str
    must_exist: bool
    """The job was restored from a backup, so it goes on only from an entry of its own."""

    @classmethod
    def of(cls, job: BatchJob, folder: JobFolder, backend_id: str) -> "Entry":
        """Return the entry for the job's status. One of format 1 gets a lineage with no submissions."""
        status = job.status
        lineage = adoption.lineage_of(job)
        status = status.but(lineage=lineage)
        head = f"{lineage.serial} {lineage.head or _NO_HEAD} {backend_id}"
        stored = _Stored(
            name=job.metadata.name, status=status.but(conditions=[], charges=None).in_this_format()
        )
        body = stored.model_dump_json(by_alias=True, exclude_none=True)
        text = f"{head} {_NO_FOLDER if status.expired else folder.name}\n{body}\n"
        return cls(folder, lineage, text, names.RESTORED_LABEL in job.metadata.labels)

    def assignments(self) -> str:
        """Build the lines that give login/journal.sh what it compares."""
        values = {
            "journal": self.folder.journal,
            "heading": self.text.partition("\n")[0],
            "known": " ".join([*self.lineage.tokens, *([_NO_HEAD] if self.lineage.apart else [])]),
            "forgotten": str(self.lineage.serial - KNOWN_TOKENS),
            "apart": "1" if self.lineage.apart else "",
            "must_exist": "1" if self.must_exist else "",
        }
        return "\n".join(f"jf_{name}={quote(value)}" for name, value in values.items())


def looking(folder: JobFolder) -> str:
    """Build the step that prints the job's own entry, or else all of its name, for `parse`."""
    return (
        f"jf_journal={quote(folder.journal)} jf_known='' jf_forgotten=-1 jf_apart='' jf_must_exist=1\njf_look"
    )


def parse(reply: str, folder: JobFolder, now: datetime) -> Found:
    """Read what `jf_look` has printed. `folder` is that of the job that looked."""
    date, *parts = reply.split("\0")
    runs = []
    for part in parts:
        match = _ENTRY.fullmatch(part)
        name, beat, text = match.groups() if match else (part, "", "")
        path = str(PurePosixPath(folder.journal).with_name(name if re.fullmatch(FOLDER_NAME, name) else "?"))
        runs.append(parse_entry(text, path, _alive_at(beat, date.strip(), now)))
    return Found(tuple(runs))


def parse_entry(text: str, path: str, alive_at: datetime | None = None) -> EarlierRun:
    """Read the entry at this path. `alive_at` is when its writer last showed life."""
    stored, writer = _checked(text, path)
    name, status = (stored.name, stored.status) if stored else (None, None)
    return EarlierRun(
        id=PurePosixPath(path).name, path=path, name=name, status=status, writer=writer, alive_at=alive_at
    )


def _alive_at(beat: str, date: str, now: datetime) -> datetime | None:
    """Return when a backend last showed life, or None if it has stopped. Both times are the site's."""
    if beat == "gone":
        return None
    numbers = _BEAT.fullmatch(beat)
    if not (numbers and re.fullmatch("[0-9]{1,12}", date)):
        # A beat that was caught halfway shows neither an end, nor life at any one time.
        return datetime.fromtimestamp(0, now.tzinfo)
    age = max(0, int(date) - int(numbers[1]))
    return now - timedelta(seconds=age + _REPLY_AGE) if age < int(numbers[2]) else None


def _checked(text: str, path: str) -> tuple[_Stored | None, str]:
    """Return an entry's content and its writer, if it is whole and leads only to its own job's folders."""
    heading, _, body = text.partition("\n")
    try:
        stored = _Stored.model_validate_json(body)
    except ValidationError:
        return None, ""
    status, words = stored.status, heading.split(" ")
    lineage, array, place = status.lineage, status.array, status.latest_placement
    if not (lineage and place and status.format_version <= FORMAT and len(words) == 4):
        return None, ""

    tokens = [
        *lineage.tokens,
        *(one.token for one in [status.attempt, *(array.batches if array else ())] if one),
    ]
    sound = (
        words[:2] == [str(lineage.serial), lineage.head or _NO_HEAD]
        and lineage.id == PurePosixPath(path).name
        and not (status.attempt and array)
        and (not array or array.remaining.bit_length() <= array.total <= MAX_PACKED_TASKS)
        and all(re.fullmatch(PATH_SAFE_TOKEN, token) for token in tokens)
        and all(_is_of(one.folder, path) for one in (place, lineage.expired_at) if one)
    )
    leftovers = [one for one in status.leftovers or () if one.site == place.site and _is_of(one.folder, path)]
    return (stored.but(status=status.but(leftovers=leftovers)), words[2]) if sound else (None, "")


def _is_of(folder: str | None, journal: str) -> bool:
    """True if the folder is one of those of the job whose entry is at this path."""
    names_dir = PurePosixPath(journal).parent
    start = (
        f"{names_dir.parents[2]}/jobs/{names_dir.parent.name}/{names_dir.name}-{PurePosixPath(journal).name}"
    )
    return bool(folder and re.fullmatch(rf"{re.escape(start)}(\.[0-9]{{1,9}})?", folder))
