"""Puts a job's own output into its status, with the values of Secrets masked."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from jobferry import logs
from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Phase
from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.controller.job.references import References
from jobferry.dispatch.log_tail import LogTailReader, masked
from jobferry.errors import BackendError, Refusal
from jobferry.kube.client import ApiError
from jobferry.lifecycle import keeping

_UNCHECKED = "*** (withheld, since a Secret has changed and its old value could not be checked)"
_SECRET = "*** (withheld, since it holds the value of a Secret)"

log = logging.getLogger(__name__)


async def added(
    job: BatchJob,
    status: JobStatus,
    log_tails: LogTailReader,
    references: References,
    aside: Callable[[], AbstractAsyncContextManager[None]],
) -> JobStatus:
    """Add the log tail to a status that is about to show a failure, and withhold secret results.

    `status` is about to replace that of `job`. The site is asked inside `aside`, which lets other jobs be
    reconciled meanwhile.
    """
    failed, has_results = _newly_failed(job, status), bool(status.results and not job.status.finished)
    if not (failed or has_results):
        return status
    attempt = job.status.live_attempt
    handle = failed or (attempt and _handle(job, attempt.token, attempt.placement))
    on_site = bool(handle and handle.folder)
    masks, complete = await _current_masks(job, references, on_site=on_site)
    shown = None
    # Where a Secret has changed or gone, a site still has the values that the job was given.
    if handle and (failed if complete else on_site):
        start, fields = logs.about(names.JOB, job.metadata.namespace, job.metadata.name)
        try:
            async with aside():
                heard, kept = await log_tails.read(handle, masks)
                # A server that says that a file is missing can be wrong.
                if not (complete or kept) and (heard or has_results):
                    heard, kept = await log_tails.read(handle, masks)
        except (TimeoutError, BackendError, ApiError) as error:
            log.info("%s: Its log could not be read: %s", start, str(error) or "timed out", extra=fields)
        else:
            if complete or kept:
                shown, masks, complete = heard, masks + kept, True
            elif heard:
                log.info("%s: Its log is withheld: the site lacks its Secrets' values", start, extra=fields)
    results = {
        name: _UNCHECKED if not complete else text if masked(text, masks) == text else _SECRET
        for name, text in (status.results or {}).items()
    }
    if results != (status.results or {}):
        status = keeping.with_delivery(status, whole=False)
    return status.but(results=results or None, log_tail=shown if failed else status.log_tail)


async def _current_masks(job: BatchJob, references: References, *, on_site: bool) -> tuple[list[str], bool]:
    """Return the masks of the job's Secrets as they are now, and whether the attempt was given just those."""
    try:
        now = await references.masks()
    except Refusal:
        return [], False
    given = job.status.secrets_version
    # A status need not have the version. Then only a site can know better.
    return list(now.texts), given == now.version or not (given or on_site)


def _newly_failed(job: BatchJob, status: JobStatus) -> Handle | None:
    """Return the handle of the attempt whose failure `status` is the first to show, or None."""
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


def _handle(job: BatchJob, token: Token, place: Placement) -> Handle:
    return Handle(token=token, namespace=job.metadata.namespace, name=job.metadata.name, folder=place.folder)
