"""The ConfigMaps that list the failed attempts of an array, where no shared folder can."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from jobferry.api import names
from jobferry.api.backend import BatchBackend
from jobferry.api.job import BatchJob
from jobferry.backends.contract import Backend, BackendContext, Failures, record_line
from jobferry.backends.pod.manifest import owner_reference
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.client import CONFIG_MAPS, Api, ApiError

# A ConfigMap holds 1 MiB.
_TASKS_PER_MAP = 1000
_MESSAGE_BYTES = 700


class RecordedInCluster(Backend):
    """A backend that has no shared folder to write to, and lists an array's failures in ConfigMaps."""

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource)
        self._api = context.api

    async def record(self, failures: Sequence[Failures]) -> None:
        for more in failures:
            try:
                await _add(self._api, more)
            except ApiError as error:
                # A refusal, such as a quota's, would come again, and must not hold up the jobs.
                if error.status == 0 or error.status >= 500:
                    raise BackendError(NotReadyReason.UNREACHABLE, str(error)) from error

    async def recorded(self, job: BatchJob, indexes: Collection[int]) -> str:
        lines: list[str] = []
        for part in {index // _TASKS_PER_MAP for index in indexes}:
            body = await self._api.get(CONFIG_MAPS.path(job.metadata.namespace, _name(job, part)))
            lines += (body or {}).get("data", {}).values()
        return "\n".join(lines)


def _name(job: BatchJob, part: int) -> str:
    return f"{job.metadata.name[:200].rstrip('.-')}-{_run(job)}-failures-{part}"


def _run(job: BatchJob) -> str:
    return f"{job.metadata.uid[:8]}-{job.status.run or 1}"


def selector(job: BatchJob) -> str:
    """Return the label selector for the ConfigMaps of the job's current run."""
    return f"{names.RECORD_LABEL}={_run(job)}"


async def _add(api: Api, failures: Failures) -> None:
    """Write failures to their ConfigMaps. Each task has one key, which holds its latest failure."""
    job = failures.job.metadata
    parts: dict[int, dict[str, str]] = defaultdict(dict)
    for past, message in failures.lines:
        line = record_line(past, message.encode()[:_MESSAGE_BYTES].decode(errors="ignore"))
        parts[(past.index or 0) // _TASKS_PER_MAP][str(past.index)] = line
    for part, data in parts.items():
        name = _name(failures.job, part)
        if await api.merge(CONFIG_MAPS.path(job.namespace, name), {"data": data}) is None:
            labels, owners = {names.RECORD_LABEL: _run(failures.job)}, [owner_reference(job)]
            metadata = {"name": name, "labels": labels, "ownerReferences": owners}
            await api.create(CONFIG_MAPS.path(job.namespace), {"metadata": metadata, "data": data})
