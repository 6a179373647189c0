"""Follows a job's log for the page, as `jobferry logs --follow` does."""

import asyncio
import codecs
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace

from jobferry.board.problems import PROBLEMS, in_plain_words
from jobferry.client import logs
from jobferry.client.log_sources import Wanted
from jobferry.client.reporting import Reporter
from jobferry.client.session import Session
from jobferry.kube.client import Object

LINES = 2000
# A job can write faster than a page reads, and the page keeps no more than this either.
_MOST_WAITING = 2**20


@dataclass(frozen=True)
class _Notes(Reporter):
    """Sends the client's notices to the page."""

    send: Callable[[str], None] = print

    def say(self, message: str) -> None:
        self.send(message)


class _Backlog:
    """Holds what the page has not yet received, and drops the oldest text past a limit."""

    def __init__(self) -> None:
        self.messages: deque[Object] = deque()
        self.news = asyncio.Event()
        self._decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-8")("replace")
        )

    def add(self, **message: str) -> None:
        self.messages.append(message)
        self.news.set()

    def write(self, stream: str, data: bytes) -> None:
        if text := self._decoders[stream].decode(data):
            self.add(stream=stream, text=text[-_MOST_WAITING:])
        while sum(len(one.get("text", "")) for one in self.messages) > 2 * _MOST_WAITING:
            self.messages.popleft()


async def follow(session: Session, name: str, wanted: Wanted) -> AsyncGenerator[Object]:
    """Yield text and notes as they come, and last either `end` or a `problem`."""
    backlog = _Backlog()
    session = replace(session, reporter=_Notes(send=lambda note: backlog.add(note=note)))
    reading = asyncio.create_task(
        logs.logs(session, name, replace(wanted, follow=True, tail=LINES), backlog.write)
    )
    reading.add_done_callback(lambda _: backlog.news.set())
    try:
        while backlog.messages or not reading.done():
            if backlog.messages:
                yield backlog.messages.popleft()
            else:
                await backlog.news.wait()
                backlog.news.clear()
        reading.result()
        yield {"end": True}
    except PROBLEMS as error:
        yield {"problem": in_plain_words(error)}
    finally:
        reading.cancel()
