"""Gives the lines of a log their times, from the notes that the job takes of the log's size."""

import bisect
import re
from datetime import UTC, datetime

_NOTE = re.compile(rb"^([0-9]{1,11}) +([0-9]{1,19})$", re.MULTILINE)


class Times:
    """Says for an offset of the log by when it had been written. That is some seconds late at most."""

    def __init__(self) -> None:
        self.read = 0
        """How much of the job's notes has been taken in."""
        self._sizes: list[int] = []
        self._times: list[int] = []

    def add(self, notes: bytes) -> None:
        """Take in the whole lines of the next piece."""
        whole = notes[: notes.rfind(b"\n") + 1]
        self.read += len(whole)
        for time, size in _NOTE.findall(whole):
            if not self._sizes or int(size) > self._sizes[-1]:
                self._times.append(max([int(time), *self._times[-1:]]))
                self._sizes.append(int(size))

    def at(self, offset: int, latest: int) -> int:
        """`latest` is the time of what no note covers yet: the job's end, or else the present."""
        place = bisect.bisect_right(self._sizes, offset)
        return self._times[place] if place < len(self._times) else max([latest, *self._times[-1:]])

    def first_since(self, time: float) -> int:
        """Return the size of what is known to be older than this time."""
        place = bisect.bisect_left(self._times, int(time))
        return self._sizes[place - 1] if place else 0


class Stamper:
    """Puts a time before each line of a log that arrives in pieces."""

    def __init__(self, times: Times) -> None:
        self._times, self._at_start, self._last = times, True, 0

    def stamped(self, data: bytes, offset: int, latest: int) -> bytes:
        parts, text = [], b""
        for line in re.findall(rb"[^\n]*\n|[^\n]+", data):
            if self._at_start:
                if (time := self._times.at(offset, latest)) > self._last or not text:
                    self._last = max(time, self._last)
                    text = (
                        datetime.fromtimestamp(self._last, UTC)
                        .strftime("%Y-%m-%dT%H:%M:%S.000000000Z ")
                        .encode()
                    )
                parts.append(text)
            parts.append(line)
            offset, self._at_start = offset + len(line), line.endswith(b"\n")
        return b"".join(parts)
