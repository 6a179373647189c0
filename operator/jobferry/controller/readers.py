"""Knows which jobs are reading other jobs' folders, so that no folder is removed under one."""

from collections import defaultdict

from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import Object


class Readers:
    """Indexes the `status.reads` of the jobs that may be in a scheduler."""

    def __init__(self, jobs: Cache) -> None:
        self._jobs = jobs
        self._reads: dict[Key, list[str]] = {}
        self._readers: dict[tuple[str, str], set[str]] = defaultdict(set)
        jobs.listeners.append(self._update)

    def one_of(self, namespace: str, short_uid: str) -> str | None:
        """Return the name of a job that reads the folders of the job with this UID, or None."""
        return min(self._readers.get((namespace, short_uid), ()), default=None)

    def _update(self, key: Key, _: Object) -> None:
        (namespace, name), body = key, self._jobs.get(key)
        for owner in self._reads.pop(key, ()):
            self._readers[namespace, owner].discard(name)
            if not self._readers[namespace, owner]:
                del self._readers[namespace, owner]
        status = body.get("status", {}) if body else {}
        if status.get("reads") and _may_be_running(status):
            self._reads[key] = status["reads"]
            for owner in status["reads"]:
                self._readers[namespace, owner].add(name)


def _may_be_running(status: Object) -> bool:
    return "exitCode" not in status and bool("attempt" in status or status.get("array", {}).get("batches"))
