"""Fetches the end of a job's output from its backend, with the values of Secrets masked."""

import asyncio
import re
from collections.abc import Iterable
from http import HTTPStatus

from jobferry.backends.contract import Backend, Handle
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.client import ApiError
from jobferry.plan.masks import SHORTEST

TAIL_BYTES = 2048
# The final status waits this long for a slow site, since it is not written again.
_PATIENCE = 60
# The connection's other sessions stay free for the worker.
_AT_ONCE = 3
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class LogTailReader:
    """Fetches the log tails of one backend's jobs, a few at a time."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._answers = self._silences = 0

    async def read(self, handle: Handle, masks: list[str]) -> tuple[str | None, list[str]]:
        """Return the masked tail, and the secret lines that the site has kept for the attempt."""
        silences = self._silences
        async with self._turns:
            # All who waited behind a site that has answered nobody give up together.
            if silences != self._silences:
                raise TimeoutError
            answers = self._answers
            try:
                async with asyncio.timeout(_PATIENCE):
                    streams, kept = await self._ask(handle)
            except TimeoutError:
                self._silences += answers == self._answers
                raise
            self._answers += 1
            # A job can write both, and so decides how long this takes.
            return await asyncio.to_thread(tail, streams, masks + kept), list(filter(None, kept))

    async def _ask(self, handle: Handle) -> tuple[list[str], list[str]]:
        """Ask the backend for the log tail, and once more after an error other than a rate limit.

        There is no later chance, since a finished status is not written again.
        """
        try:
            return await self._backend.log_tail(handle)
        except BackendError as error:
            if error.reason is NotReadyReason.RATE_LIMITED:
                raise
        except ApiError as error:
            if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                raise
        return await self._backend.log_tail(handle)


def masked(text: str, masks: Iterable[str]) -> str:
    """Replace each secret in the text with stars."""
    for mask in sorted({mask for mask in masks if len(mask) >= SHORTEST}, key=len, reverse=True):
        text = text.replace(mask, "***")
    return text


def tail(streams: list[str], masks: list[str]) -> str | None:
    """Join the masked ends of the streams. One that needs less than half the room leaves it to the other."""
    texts = sorted(enumerate(_readable(stream, masks) for stream in streams), key=lambda pair: len(pair[1]))
    shown, room = {}, TAIL_BYTES
    for done, (place, text) in enumerate(texts):
        share = room // (len(texts) - done)
        shown[place] = text[max(0, len(text) - share) :]
        room -= len(shown[place])
    return b"".join(shown[place] for place in sorted(shown)).decode(errors="ignore") or None


def _readable(stream: str, masks: list[str]) -> bytes:
    """Mask a stream's secrets and strip its control characters. A binary stream is replaced by a note."""
    if "\0" in stream or stream.count("\ufffd") > len(stream) / 10 + 3:
        return b"jobferry: this stream is binary, so it is not shown\n"
    ends = [_end_that_begins(stream, mask) for mask in set(masks)]
    text = masked(_CONTROLS.sub("", masked(stream, [*masks, *ends])), masks)
    return (text if not text or text.endswith("\n") else f"{text}\n").encode()


def _end_that_begins(stream: str, mask: str) -> str:
    """Return the end of `mask` that the stream begins with, or an empty string.

    A log tail can be cut in the middle of a secret, whose rest must still be hidden.
    """
    place = mask.find(stream[:SHORTEST], max(1, len(mask) - len(stream)))
    while place > 0 and not stream.startswith(mask[place:]):
        place = mask.find(stream[:SHORTEST], place + 1)
    return mask[place:] if place > 0 else ""
