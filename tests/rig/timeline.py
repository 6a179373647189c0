"""An event loop on a clock of its own, which jumps ahead whenever nothing is left to do."""

import asyncio
import selectors
from datetime import UTC, datetime

from tests.harness.waiting import PATIENCE

_START = 1000.0
_EPOCH = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
# How often a test's condition is looked at, in seconds on this clock.
_LOOK = 0.02


class _Jumping(selectors.SelectSelector):
    now = _START

    def select(self, timeout=None):
        # A timer that rounding has left a hair ahead must still come due.
        self.now += max(timeout, 1e-6)
        return []


class Timeline(asyncio.SelectorEventLoop):
    """It runs only inside `wait` and `sleep`, so a test sees the operator stand still between them."""

    def __init__(self):
        self._jumping = _Jumping()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def tick(self):
        self._jumping.select(0)

    def run_in_executor(self, _, function, *arguments):
        """The clock would run away while a thread worked."""
        done = self.create_future()
        done.set_result(function(*arguments))
        return done

    def sleep(self, seconds):
        self.run_until_complete(asyncio.sleep(seconds))

    def wait(self, check, *, what=None, patience=PATIENCE):
        """The first true value of `check`, as `eventually` gives it for real servers."""
        deadline = self.time() + patience
        while not (value := check()):
            assert self.time() < deadline, f"still waiting after {patience} s: {what() if what else check}"
            self.sleep(_LOOK)
        return value


class Clock:
    """Stands in for the `time` module in `jobferry.clock`."""

    def __init__(self, timeline):
        self.monotonic = timeline.time

    def time(self):
        return _EPOCH + self.monotonic() - _START
