"""Tells which jobs still need a backend that has been deleted, and which have left Secrets on its site."""

import asyncio

from jobferry.api import formats, names
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus
from jobferry.kube.cache import Cache, Key
from jobferry.lifecycle.keeping import may_have_secrets

_JOBS_PER_TURN = 100


def backend_key(placement: Placement, namespace: str) -> Key:
    """Return the key of the backend that a placement names. It is empty for pods without a backend."""
    return namespace if placement.kind == names.BACKEND else "", placement.name if placement.kind else ""


async def find_user(jobs: Cache, backend: Key, likely: Key | None) -> Key | None:
    """Return a job that still needs the backend, or None.

    `likely` is tried first, since reading all jobs takes long.
    """
    if likely and _uses(jobs, likely, backend):
        return likely
    for number, key in enumerate(jobs, 1):
        if _uses(jobs, key, backend):
            return key
        if number % _JOBS_PER_TURN == 0:
            await asyncio.sleep(0)
    return None


async def folders_with_secrets(jobs: Cache, backend: Key) -> list[tuple[BatchJob, Placement]]:
    """Return each folder of the backend that may hold a job's Secrets, with that job."""
    found = []
    for number, key in enumerate(jobs, 1):
        if backend[0] in ("", key[0]) and (body := jobs.get(key)) and not formats.later_status(body):
            job = BatchJob.model_validate(body)
            places = job.status.folders if may_have_secrets(job.spec, job.status) else []
            own = (one for one in places if backend_key(one, key[0]) == backend)
            found += [(job, one) for one in own]
        if number % _JOBS_PER_TURN == 0:
            await asyncio.sleep(0)
    return found


def _uses(jobs: Cache, key: Key, backend: Key) -> bool:
    """True if the job may be running there, or has a folder there that is due for removal."""
    if backend[0] not in ("", key[0]) or not (body := jobs.get(key)):
        return False
    if formats.later_status(body):
        return bool(body["status"].get("backend") == backend[1])
    status = JobStatus.model_validate(body.get("status", {}))
    places = [status.pinned] if status.pinned else []
    places += status.folders if "deletionTimestamp" in body["metadata"] else []
    places += (status.leftovers or []) if status.expired else []
    return any(backend_key(place, key[0]) == backend for place in places)
