"""A queue of keys with a pool of workers. A key waits once, and is worked on by one worker at a time.

Namespaces take turns, so a flood in one delays another by one reconcile, and not by the flood's length.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from enum import IntEnum

from jobferry import logs
from jobferry.kube.cache import Key
from jobferry.kube.client import ApiError
from jobferry.kube.fair_queue import FairQueue

_FIRST_RETRY = 0.1
_LONGEST_RETRY = 30

log = logging.getLogger(__name__)


class Priority(IntEnum):
    """Chooses the line in which a key waits. The lines take turns, so the emptiest moves fastest."""

    ROUTINE = 0
    """For reconciles that come in thousands and seldom do anything. All namespaces share one line."""
    NORMAL = 1
    URGENT = 2
    """For what a person is waiting on, such as a cancel."""


class WorkQueue:
    """Calls `work` for each key that is added, and again after a pause if that raises."""

    def __init__(self, kind: str, work: Callable[[Key], Awaitable[None]]) -> None:
        self._kind, self._work = kind, work
        self._ready: FairQueue[tuple[Key, Priority] | asyncio.Event] = FairQueue()
        """An event stands for a reconcile that wants its worker back."""
        self._workers = asyncio.Semaphore(0)
        self._wanted: dict[Key, Priority] = {}
        self._busy: set[Key] = set()
        self._retry_delays: dict[Key, float] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: Key, priority: Priority = Priority.NORMAL) -> None:
        """Have a key worked on. One that already waits moves to another line if this priority is higher."""
        if priority > self._wanted.get(key, -1):
            self._wanted[key] = priority
            if key not in self._busy:
                self._line_up(key)

    def add_later(self, key: Key, seconds: float) -> None:
        """Add a key after a pause. It has one timer, the earliest, and its reconcile sets the next."""
        loop, timer = asyncio.get_running_loop(), self._timers.get(key)
        if timer and timer.when() <= loop.time() + seconds:
            return
        if timer:
            timer.cancel()
        self._timers[key] = loop.call_later(seconds, self._ring, key)

    def forget(self, key: Key) -> None:
        """Drop the timer of an object that is gone, which may be set for days ahead."""
        self._retry_delays.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def _ring(self, key: Key) -> None:
        del self._timers[key]
        self.add(key)

    def _line_up(self, key: Key) -> None:
        priority = self._wanted[key]
        self._ready.put(("", key[0], f"{key[0]}/urgent")[priority], (key, priority))

    async def run(self, workers: int) -> None:
        self._workers = asyncio.Semaphore(workers)
        async with asyncio.TaskGroup() as reconciles:
            while True:
                await self._workers.acquire()
                turn = await self._ready.get()
                if isinstance(turn, asyncio.Event):
                    turn.set()
                elif self._take(*turn):
                    reconciles.create_task(self._serve(turn[0]))
                else:
                    self._workers.release()

    def _take(self, key: Key, priority: Priority) -> bool:
        """Mark a key as busy. False for the place that a key left behind when it moved to another line."""
        if key in self._busy or self._wanted.get(key) is not priority:
            return False
        del self._wanted[key]
        self._busy.add(key)
        return True

    @contextlib.asynccontextmanager
    async def aside(self, key: Key) -> AsyncIterator[None]:
        """Lend a reconcile's worker to other keys while it waits on a site."""
        self._workers.release()
        try:
            yield
        finally:
            task, turn = asyncio.current_task(), asyncio.Event()
            if task and not task.cancelling():
                self._ready.put(key[0], turn)
                await turn.wait()

    async def _serve(self, key: Key) -> None:
        try:
            await self._work(key)
            self._retry_delays.pop(key, None)
        except Exception as error:
            self._retry(key, error)
        finally:
            self._busy.discard(key)
            self._workers.release()
        if key in self._wanted:
            self._line_up(key)

    def _retry(self, key: Key, error: Exception) -> None:
        subject, fields = logs.about(self._kind, *key)
        if not isinstance(error, ApiError):
            log.error("%s: unexpected error", subject, exc_info=error, extra=fields)
        elif error.status != 409:
            log.warning("%s: %s", subject, error, extra=fields)
        delay = self._retry_delays.get(key, _FIRST_RETRY)
        self._retry_delays[key] = min(delay * 2, _LONGEST_RETRY)
        self.add_later(key, delay)
