"""Lets a sync from Git undo the patch of `jobferry rerun` without running the job once more.

The command adds a suffix to the id. A spec that goes back to the id without the suffix asks for nothing new.
"""

import re
from datetime import datetime

from jobferry.api.job import BatchJob
from jobferry.api.versions import Reruns

_SUFFIX = re.compile(r" ?\(rerun [^()]{1,40}\)$")


def next_id(current: str, now: datetime) -> str:
    """Return the `runId` or `retryId` that `jobferry rerun` puts in place of the current one."""
    start = _SUFFIX.sub("", current)
    return f"{start}{' ' if start else ''}(rerun {now.isoformat(timespec='milliseconds')})"


def base(given: str) -> str | None:
    """Return an id without the suffix of `jobferry rerun`, or None if it has no such suffix."""
    return _SUFFIX.sub("", given) if _SUFFIX.search(given) else None


def applied(job: BatchJob) -> BatchJob:
    """Return the job with a rerun's ids noted in its status, and back in its spec if a sync undid them."""
    spec, noted = job.spec, job.status.reruns
    run_id = _rerun_id(spec.run_id, noted.run_id if noted else None)
    retry_id = _rerun_id(spec.retry_id, noted.retry_id if noted else None)
    if not (run_id or retry_id or noted):
        return job
    return job.but(
        spec=spec.but(run_id=run_id or spec.run_id, retry_id=retry_id or spec.retry_id),
        status=job.status.but(
            reruns=Reruns(run_id=run_id, retry_id=retry_id) if run_id or retry_id else None
        ),
    )


def _rerun_id(given: str, noted: str | None) -> str | None:
    """Return the rerun's id that still counts, or None if there is none or the spec has moved past it."""
    if base(given) is not None:
        return given
    return noted if noted and base(noted) == given else None
