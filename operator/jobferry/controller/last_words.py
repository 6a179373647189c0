"""What a finished job's status shows of its own output, with the values of Secrets masked."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus

from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase
from jobferry.backends.contract import Backend, Handle
from jobferry.controller import logs
from jobferry.controller.references import References
from jobferry.errors import BackendError, Refusal, Trouble
from jobferry.kube import ApiError

TAIL_BYTES = 2048
# A result is worth more than its log.
_PATIENCE = 5
# The connection's other sessions stay free for the poller.
_AT_ONCE = 3
_SHORTEST_MASK = 4
_WITHHELD = "*** (withheld, since it could not be checked for Secrets)"
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")

log = logging.getLogger(__name__)


class Listener:
    """Fetches the last words of one backend's jobs, a few at a time."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._answers = self._silences = 0

    async def hear(self, handle: Handle, masks: list[str]) -> tuple[str | None, list[str]]:
        """The log's tail, and the masks that the site has kept."""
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
        """A finished status is not written again, so one stray failure must not decide it."""
        try:
            return await self._backend.last_words(handle)
        except BackendError as error:
            if error.trouble is Trouble.RATE_LIMITED:
                raise
        except ApiError as error:
            if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                raise
        return await self._backend.last_words(handle)


async def added(
    job: BatchJob,
    status: JobStatus,
    listener: Listener,
    references: References,
    aside: Callable[[], AbstractAsyncContextManager[None]],
) -> JobStatus:
    """`status` is about to replace that of `job`."""
    failed, has_results = _newly_failed(job, status), bool(status.results and not job.status.finished)
    if not (failed or has_results):
        return status
    try:
        masks, complete = await references.masks(), True
    except Refusal:
        masks, complete = [], False
    attempt = job.status.live_attempt
    handle = failed or (attempt and _handle(job, attempt.token, attempt.placement))
    # A Secret may have changed or gone. A site still has the values that the job was given.
    on_site = bool(handle and handle.folder and (masks or not complete))
    log_tail = None
    if handle and (on_site or (failed and complete)):
        start, fields = logs.about(names.JOB, job.metadata.namespace, job.metadata.name)
        complete = not on_site
        try:
            async with aside():
                heard, kept = await listener.hear(handle, masks)
                # A server that says that a file is missing can be wrong.
                if on_site and not kept and (heard or has_results):
                    heard, kept = await listener.hear(handle, masks)
        except (TimeoutError, BackendError, ApiError) as error:
            log.info("%s: Its log could not be read: %s", start, str(error) or "timed out", extra=fields)
        else:
            if kept or not on_site:
                log_tail, masks, complete = heard, masks + kept, True
            elif heard:
                log.info("%s: Its log is withheld: the site lacks its Secrets' values", start, extra=fields)
    results = {
        name: masked(text, masks) if complete else _WITHHELD for name, text in (status.results or {}).items()
    }
    return status.but(results=results or None, log_tail=log_tail if failed else status.log_tail)


def _newly_failed(job: BatchJob, status: JobStatus) -> Handle | None:
    before, array = job.status, status.array
    if array and array.failure and array.failure != (before.array and before.array.failure):
        token, place = array.failure.token, array.placement
    elif status.phase is Phase.FAILED and before.live_attempt and status.native_id:
        token, place = before.live_attempt.token, before.live_attempt.placement
    else:
        return None
    if job.metadata.deletion_timestamp or not token:
        return None
    return _handle(job, token, place)


def _handle(job: BatchJob, token: str, place: Placement) -> Handle:
    return Handle(token=token, namespace=job.metadata.namespace, name=job.metadata.name, folder=place.folder)


def masked(text: str, masks: Iterable[str]) -> str:
    for mask in sorted({mask for mask in masks if len(mask) >= _SHORTEST_MASK}, key=len, reverse=True):
        text = text.replace(mask, "***")
    return text


def tail(streams: list[str], masks: list[str]) -> str | None:
    """The streams share the room, and one that needs less than its half leaves the rest to the other."""
    texts = sorted(enumerate(_readable(stream, masks) for stream in streams), key=lambda pair: len(pair[1]))
    shown, room = {}, TAIL_BYTES
    for done, (place, text) in enumerate(texts):
        share = room // (len(texts) - done)
        shown[place] = text[max(0, len(text) - share) :]
        room -= len(shown[place])
    return b"".join(shown[place] for place in sorted(shown)).decode(errors="ignore") or None


def _readable(stream: str, masks: list[str]) -> bytes:
    if "\0" in stream or stream.count("\ufffd") > len(stream) / 10 + 3:
        return b"jobferry: this stream is binary, so it is not shown\n"
    ends = [_end_that_begins(stream, mask) for mask in set(masks)]
    text = masked(_CONTROLS.sub("", masked(stream, [*masks, *ends])), masks)
    return (text if not text or text.endswith("\n") else f"{text}\n").encode()


def _end_that_begins(stream: str, mask: str) -> str:
    """Where the stream was cut, it may begin with the end of a secret."""
    place = mask.find(stream[:_SHORTEST_MASK], max(1, len(mask) - len(stream)))
    while place > 0 and not stream.startswith(mask[place:]):
        place = mask.find(stream[:_SHORTEST_MASK], place + 1)
    return mask[place:] if place > 0 else ""
