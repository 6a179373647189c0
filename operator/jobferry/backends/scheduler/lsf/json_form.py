"""Reads `bjobs -o -json`."""

import json
import re

from jobferry.backends.scheduler.driver import ListedJob, token_in, unreadable
from jobferry.backends.scheduler.lsf import states
from jobferry.backends.scheduler.unread import unread
from jobferry.lifecycle.evidence import Stage

FIELDS = "jobid job_name stat exit_code exit_reason pend_reason exec_host"

_OPENING = re.compile(r'\{\s*"COMMAND":\s*"bjobs",\s*"JOBS":\s*([0-9]{1,9}),\s*"RECORDS":\s*\[')
_RECORD_START = re.compile(r'(?=\{\s*"[A-Z_]+":)')
_WHOLE_ARRAY = re.compile(r'"JOB_NAME":\s*"[^"\[]*\[[0-9]+-[0-9]+\]')
_TELLING = r'"(?!JOB_NAME|PEND_REASON)\w+":\s*("[^"]*"|[^,}]*)'
_DECODER = json.JSONDecoder(strict=False)


def entries(output: str) -> list[ListedJob]:
    """Read the jobs in a listing.

    Each record is decoded alone, so that an odd character in one job's name hides no other job.
    """
    opening = _OPENING.search(output)
    if opening is None:
        raise unreadable("bjobs", output)
    rest = output[opening.end() :]
    body = re.match(r"\s*(?=\]\s*\})|.*\}(?=\s*\]\s*\})", rest, re.DOTALL)
    records = _RECORD_START.split(body[0])[1:] if body else []
    if body is None or len(records) != int(opening[1]):
        raise unreadable("bjobs", output)
    # A record without a name could be any of our jobs.
    if any('"JOB_NAME"' not in record for record in records):
        raise unreadable("bjobs", output)
    read = [(record, _entry(record)) for record in records]
    found = [entry for _, entry in read if entry]
    batches = {entry.token.batch for entry in found}
    for record in (record for record, entry in read if not entry):
        # An array's own record adds nothing to those of its elements.
        known = batches if _WHOLE_ARRAY.search(record) else ()
        found += [entry for entry in unread(record, _TELLING) if entry.token not in known]
    return found


def _entry(text: str) -> ListedJob | None:
    """Read one record, or return None if it cannot be read as one job."""
    try:
        record = _DECODER.raw_decode(text)[0]
        native_id, name, state, code, ended, waits, hosts = (
            record[field].strip() for field in FIELDS.upper().split()
        )
    except (ValueError, KeyError, AttributeError):
        return None
    if not (re.fullmatch("[0-9]+", native_id) and re.fullmatch("-?|[0-9]{1,3}", code)):
        return None
    # An array's elements share an id, and each has its index at the end of its name.
    element = re.search(r"\[([1-9][0-9]{0,9})\](?:%[0-9]+)?$", name)
    if element:
        native_id += f"[{element[1]}]"
    elif "[" in name and token_in(name):
        return None
    stage, _ = states.STATES.get(state, (None, None))
    seen = states.observation(
        native_id,
        state,
        why={Stage.WAITING: waits, Stage.ENDED: ended}.get(stage or Stage.UNKNOWN, ""),
        hosts=tuple(hosts.split(":")),
        code=int(code) if code.isdecimal() else None,
    )
    return ListedJob(token_in(name, int(element[1]) - 1 if element else 0), seen)
