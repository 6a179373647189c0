"""Shows on which nodes an attempt runs, and when it is expected to start."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from jobferry.api.status import JobStatus
from jobferry.lifecycle.evidence import Observation, Stage

MOST_NODES = 100

_LEAST_DRIFT = timedelta(minutes=5)
_SHARE_OF_THE_WAIT = 0.25
_LONGEST_TEXT = 4096
_HOST = re.compile(r"(?:[\w.-]|\[[0-9,-]+\])+", re.ASCII)
_NUMBERS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def with_nodes(status: JobStatus, seen: Observation) -> JobStatus:
    """Copy the nodes of an attempt that has been given some."""
    hosts = _HOST.findall(seen.node[:_LONGEST_TEXT]) if seen.stage is not Stage.WAITING else []
    names = islice((name[:253] for host in hosts for name in _expanded(host)), MOST_NODES)
    return status.but(nodes=list(dict.fromkeys(names)) or status.nodes)


def _expanded(host: str, ranges_left: int = 3) -> Iterator[str]:
    """Yield the names that one such as n[01-03,07] stands for."""
    start, _, rest = host.partition("[")
    numbers, _, rest = rest.partition("]")
    if not (numbers and ranges_left):
        yield host
        return
    for first, last in _NUMBERS.findall(numbers):
        for number in range(int(first), int(last or first) + 1)[:MOST_NODES]:
            yield from (f"{start}{number:0{len(first)}}{end}" for end in _expanded(rest, ranges_left - 1))


def estimate(shown: datetime | None, given: datetime | None, since: datetime | None) -> datetime | None:
    """Return the estimated start to show for a job that has waited since then.

    A scheduler moves its estimate all the time, and now and then has none. So the one that is shown stays
    until it is off by a share of the whole wait, which keeps the writes few however long the job waits.
    """
    if not (shown and given and since):
        return given or shown
    tolerance = max(_LEAST_DRIFT, (given - since) * _SHARE_OF_THE_WAIT)
    return given if abs(given - shown) > tolerance else shown
