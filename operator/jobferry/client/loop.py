"""Runs the client's coroutines in a thread of their own, so that a caller's event loop does not matter."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from jobferry.client.errors import JobferryError
from jobferry.client.reporting import Reporter
from jobferry.client.session import Session
from jobferry.kube.client import ApiError, ConfigError

T = TypeVar("T")
Work = Callable[[Session], Awaitable[T]]

# For a call that was interrupted to delete its JobAccess and the like.
_TIDYING_SECONDS = 10


class Loop:
    """Holds the thread and the connection to the cluster, which is made at the first call."""

    def __init__(self, namespace: str | None, context: str | None, reporter: Reporter) -> None:
        self._connect = partial(Session.connect, namespace, context, reporter)
        self._session: Session | None = None
        self._connecting = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="jobferry", daemon=True)
        self._thread.start()

    @property
    def is_current(self) -> bool:
        """True in the loop's own thread, which must never wait for the loop."""
        return threading.current_thread() is self._thread

    def start(self, work: Work[T], ended: threading.Event | None = None) -> Future[T]:
        """Begin some work, and return at once. The cluster's errors become `JobferryError`."""

        async def run() -> T:
            try:
                async with self._connecting:
                    self._session = self._session or await self._connect()
                return await work(self._session)
            except (ApiError, ConfigError) as error:
                raise JobferryError(str(error)) from error
            finally:
                if ended:
                    ended.set()

        if self._loop.is_closed():
            raise JobferryError("The client has been closed")
        return asyncio.run_coroutine_threadsafe(run(), self._loop)

    def call(self, work: Work[T]) -> T:
        """Do some work, and return its result. Ctrl-C stops the work too."""
        if self.is_current:
            raise JobferryError("The client cannot be called from its own thread")
        ended = threading.Event()
        future = self.start(work, ended)
        try:
            return future.result()
        finally:
            if future.cancel():
                ended.wait(_TIDYING_SECONDS)

    def close(self) -> None:
        """Stop all work, and let go of the connection. Jobs go on."""

        async def finish() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._session:
                await self._session.api.close()

        if self.is_current:
            threading.Thread(target=self.close, daemon=True).start()
        elif self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
