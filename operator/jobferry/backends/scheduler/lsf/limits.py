"""Reads the queues and their time limits from `bqueues -l`."""

import re

from jobferry.api import units
from jobferry.api.backend import QueueLimits
from jobferry.backends.scheduler.driver import MOST_QUEUES

_RUN_LIMIT = re.compile(r"^ *RUNLIMIT *\n *([0-9]{1,9}(?:\.[0-9]{1,9})?) min", re.MULTILINE)


def parse(output: str) -> list[QueueLimits]:
    _, *parts = re.split(r"^QUEUE: ([\w.-]{1,60}) *$", output, flags=re.MULTILINE)
    return [*map(_queue, parts[::2], parts[1::2])][:MOST_QUEUES]


def _queue(name: str, text: str) -> QueueLimits:
    # A queue's default limits come first, and are no bound.
    maximum = text.partition("MAXIMUM LIMITS:")[2] if "DEFAULT LIMITS:" in text else text
    minutes = _RUN_LIMIT.search(maximum)
    return QueueLimits(
        name=name,
        default="This is the default queue" in text or None,
        closed=bool(re.search(r"\bClosed:|\bOpen:Inact", text)) or None,
        time_limit=units.format_duration(float(minutes[1]) * 60) if minutes else None,
    )
