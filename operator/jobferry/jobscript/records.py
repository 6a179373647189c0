"""Parsers for what a job leaves on the site. A job can write any of it, so all of it is untrusted."""

import base64
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from jobferry.api.token import ISSUED_TOKEN
from jobferry.lifecycle.evidence import NO_REPORT, Record, Staged

SEAL = "jobferry"
"""What the claim holds when the operator took it."""
BARE = "bare"
"""A further line of a seal: the folder had no job script, so it was never written or has been purged."""
SWEPT = "swept"
"""Stands among a folder's files, where the job's folder has no mark of a format."""
NATIVE_ID = r"[A-Za-z0-9][\w.@\[\]-]{0,127}"

_HINT = re.compile(rf"({ISSUED_TOKEN})\.(start|end|news)\.({NATIVE_ID})", re.ASCII)
_RESULT = re.compile(
    r"^result ([\w.-]{1,63}) ((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)$",
    re.MULTILINE | re.ASCII,
)
_MOST_RESULTS = 16
_TIMES = re.compile(r"(\d{1,9})m(\d{1,2}[.,]\d+)s (\d{1,9})m(\d{1,2}[.,]\d+)s")


@dataclass(frozen=True)
class Traces:
    """What an attempt's folder shows."""

    holder: str | None = None
    """The id in the claim, or `SEAL`."""
    record: Record | None = None
    scheduler_output: str = ""
    bare: bool = False
    swept: bool = False
    """It is bare since the job's whole folder has been purged, or never had a submission."""
    claim_corrupt: bool = False
    """The claim is there, so nothing can start any more, but it names no holder."""


@dataclass(frozen=True)
class FileHint:
    """The name of a file that a job leaves when it starts or ends."""

    token: str
    ended: bool
    native_id: str
    is_news: bool = False
    """It is an allocation's, and says only that its tasks have moved on."""


def parse_hints(names: str) -> list[FileHint]:
    found = filter(None, map(_HINT.fullmatch, names.split("\n")))
    return [FileHint(match[1], match[2] == "end", match[3], match[2] == "news") for match in found]


def parse_folder(heads: str, clock_offset: float) -> Traces:
    """Read an attempt's traces from what `head` prints for its files. The first of each name counts."""
    _, *parts = re.split(r"(?:^|\n)==> (.+) <==\n", heads)
    files = dict(reversed(list(zip(parts[::2], parts[1::2], strict=True))))
    claim, _, note = files.get("claim", "")[:200].partition("\n")
    said = "".join(text for name, text in files.items() if name.startswith("scheduler."))[:400]
    record = files.get("exit", "") + files.get("staged-outputs", "")
    traces = parse_traces(claim, said if claim == SEAL else record, clock_offset)
    bare = (claim, note.strip()) == (SEAL, BARE)
    return replace(
        traces, bare=bare, swept=bare and SWEPT in files, claim_corrupt="claim" in files and not traces.holder
    )


def parse_traces(claim: str, rest: str, clock_offset: float) -> Traces:
    """Read a claim. `rest` is the exit record or, under a seal, the scheduler's output."""
    holder = claim.strip()
    if holder == SEAL:
        return Traces(holder, scheduler_output=rest.strip())
    if not re.fullmatch(NATIVE_ID, holder, re.ASCII):
        return Traces()
    return Traces(holder, parse_record(rest, holder, clock_offset))


def parse_record(text: str, holder: str, clock_offset: float = 0) -> Record | None:
    """Read an exit record, or return None unless it is whole and the holder's.

    `clock_offset` turns the site's times into ours.
    """
    text, closed, report = text.partition("\nend\n")
    text += closed
    # Not splitlines(): an error quotes the user's text, which may hold a carriage return.
    lines = text.removesuffix("\n").split("\n")
    if len(lines) < 2 or lines[0] != "jobferry-exit 1" or lines[-1] != "end":
        return None
    fields = dict(line.partition(" ")[::2] for line in lines)

    def number(name: str, digits: int) -> int | None:
        return int(fields[name]) if re.fullmatch(f"[0-9]{{1,{digits}}}", fields.get(name, "")) else None

    def moment(name: str) -> datetime | None:
        seconds = number(name, 10)
        return None if seconds is None else datetime.fromtimestamp(round(seconds + clock_offset), UTC)

    def signal(name: str) -> str | None:
        return f"SIG{fields[name]}" if re.fullmatch(r"[A-Z][A-Z0-9+-]{1,9}", fields.get(name, "")) else None

    code = number("code", 3)
    error = fields.get("error") if code else None
    if fields.get("id") != holder or code is None or code > 255:
        return None
    return Record(
        exit_code=code,
        signal=signal("signal"),
        interrupted_by=signal("interrupted"),
        warned=fields.get("warned") == "1",
        out_of_memory=fields.get("oom") == "1",
        lacks_submit_folder=fields.get("new-folder") == "1",
        start_error=error,
        input_error=error.removeprefix("staging: ") if error and error.startswith("staging: ") else None,
        outputs=_outputs(fields.get("outputs"), report),
        started=moment("started"),
        finished=moment("finished"),
        cpu_seconds=_cpu_seconds(lines[-2]),
        max_memory=number("memory", 16),
    )


def _outputs(where: str | None, report: str) -> Staged | None:
    """Say what became of the outputs, from where they are staged and the report of that."""
    if where not in ("Node", "Login"):
        return None
    under_way = where == "Login" and not report
    return parse_report(report) or (Staged(under_way=True) if under_way else Staged(error=NO_REPORT))


def parse_report(text: str) -> Staged | None:
    """Read what staging.sh printed, or return None unless it is whole."""
    if not text.endswith("staged\n") or text.split("\n")[-2] != "staged":
        return None
    errors, results = re.findall(r"^error (.+)", text, re.MULTILINE), {}
    for name, encoded in _RESULT.findall(text)[:_MOST_RESULTS]:
        value = base64.b64decode(encoded).decode(errors="surrogateescape")
        if re.search("[\0\udc80-\udcff]", value):
            errors.append(f"the result {name} is not text in UTF-8; give that output a url")
        else:
            results[name] = value.removesuffix("\n").removesuffix("\r")
    return Staged(error=errors[0] if errors else None, results=results)


def _cpu_seconds(line: str) -> float | None:
    """Add up the children's user and system time, from the second line of `times`."""
    match = _TIMES.fullmatch(line)
    if not match:
        return None
    user_minutes, user, system_minutes, system = (float(part.replace(",", ".")) for part in match.groups())
    return (user_minutes + system_minutes) * 60 + user + system
