"""Reports the jobs in a scheduler's record that spans several lines and cannot be read."""

import re

from jobferry.api.token import ISSUED_TOKEN
from jobferry.backends.scheduler.driver import ListedJob, garbled

_NAME = re.compile(
    rf"(?<![\w.-])[\w.-]{{1,200}}_{ISSUED_TOKEN}(?:-[0-9]+)?(?![\w-])|\b{ISSUED_TOKEN}-[\w.-]*"
)


def unread(record: str, telling: str = ".+") -> list[ListedJob]:
    """Give a garbled entry for each job of ours that the record names.

    A user sees only the start of its text, so that is the name and what the pattern `telling` matches.
    """
    parts = [part[0] for part in re.finditer(telling, record, re.MULTILINE)] or [record]
    shown = " ".join(" ".join(parts).split())[:400]
    entries = (garbled(f"{name}: {shown}") for name in _NAME.findall(record))
    return list({entry.token: entry for entry in entries if entry}.values())
