"""The clock that the operator's decisions go by. Tests put another in `source`, and so wait for nothing."""

import time
from datetime import UTC, datetime
from typing import Protocol


class Source(Protocol):
    """The two functions of the `time` module that tell the time."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...


source: Source = time


def monotonic() -> float:
    """Seconds on a steady clock, for measuring how long something takes."""
    return source.monotonic()


def timestamp() -> float:
    """Seconds since 1970."""
    return source.time()


def exact_now() -> datetime:
    return datetime.fromtimestamp(timestamp(), UTC)


def now() -> datetime:
    """The time in whole seconds, as a status holds it."""
    return exact_now().replace(microsecond=0)


def seconds_until(moment: datetime) -> float:
    return moment.timestamp() - timestamp()
