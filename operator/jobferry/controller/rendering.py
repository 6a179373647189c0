"""What a job's first submission would be, made by the code that submits."""

import json
from collections.abc import Mapping

from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus
from jobferry.backends.batch import BatchSystem
from jobferry.backends.contract import Handle, Launch
from jobferry.backends.pod.manifest import manifest
from jobferry.backends.service.backend import Service
from jobferry.backends.simulated import Simulated
from jobferry.controller.backends import Backends
from jobferry.controller.outlook import Outlook
from jobferry.controller.pools import Pool
from jobferry.controller.references import References
from jobferry.controller.rows import Tables
from jobferry.errors import Refusal
from jobferry.kube import SECRETS, Api, Object, Resource
from jobferry.lifecycle.evidence import Deferred
from jobferry.lifecycle.refill import LARGEST_BATCH

_TOKEN = "jfxxxxxxxxxxxx"


class _WithoutSecrets(References):
    """The values are replaced as they are read, so no later step can show one in any encoding."""

    async def data(self, resource: Resource, name: str, *, optional: bool = False) -> Mapping[str, bytes]:
        found = await super().data(resource, name, optional=optional)
        return {key: f"<secret {name}/{key}>".encode() for key in found} if resource is SECRETS else found


async def render(api: Api, backends: Backends, job: BatchJob) -> Object:
    """Raises `Refusal` with the reason why the job would wait or be refused."""
    job = job.but(status=JobStatus(run=job.status.run, expiries=job.status.expiries))
    chosen = backends.chosen_by(job)
    if isinstance(chosen, Deferred):
        raise Refusal(f"{chosen.reason}: {chosen.message}")
    members = chosen.members if isinstance(chosen, Pool) else (chosen,)
    if not members:
        raise Refusal(f"Pool {chosen.name} has no member for this namespace")
    references = _WithoutSecrets(api, job, backends.credentials_in(job.metadata.namespace))
    outlooks = {one: await Outlook.of(job, one, references, Tables(api)) for one in members}
    served = next((one for one in members if not outlooks[one].view(one).obstacle), members[0])
    outlook = outlooks[served]
    plan, backend, view = outlook.plan, served.poller.backend, outlook.view(served)
    if plan is None or (isinstance(backend, BatchSystem) and not view.placement.folder):
        assert view.obstacle
        raise Refusal(f"{view.obstacle.reason}: {view.obstacle.message}")

    tokens: dict[str, int | None] = {_TOKEN: None}
    if array := job.spec.array:
        size = min(view.task_count, array.parallelism or LARGEST_BATCH, view.max_jobs, LARGEST_BATCH)
        tokens = {f"{_TOKEN}.{index}": index for index in range(size)}
    answer = {"name": job.metadata.name, "backend": view.placement.name, "notices": plan.notices}
    namespace, name, folder = job.metadata.namespace, job.metadata.name, view.placement.folder
    launches = [
        Launch(
            handle=Handle(token=token, namespace=namespace, name=name, folder=folder),
            submission=1,
            plan=plan,
            index=index,
        )
        for token, index in tokens.items()
    ]
    first = launches[0]
    if isinstance(backend, Simulated):
        raise Refusal(f"Backend {served.name} is simulated, so nothing would be submitted")
    if isinstance(backend, Service):
        return answer | {"parts": {name: _as_text(part) for name, part in backend.preview(first).items()}}
    if not isinstance(backend, BatchSystem):
        return answer | {"pod": _without_nulls(manifest(plan, first.handle.token, backend.spec, first.index))}
    submission = backend.preview(launches)
    return answer | {
        "folder": submission.folder.path,
        "files": {name: _as_text(content) for name, content in submission.files.items()},
        "command": submission.command,
    }


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _as_text(content: str | bytes | Object) -> str:
    if isinstance(content, dict):
        return json.dumps(content, indent=2, ensure_ascii=False)
    return content if isinstance(content, str) else content.decode(errors="backslashreplace")
