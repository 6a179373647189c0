"""What a job's first submission would be, made by the code that submits."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus
from jobferry.api.token import Token
from jobferry.backends.contract import Handle, Launch, Preview
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.job.counterparts import Counterparts
from jobferry.controller.job.preflight import Preflight
from jobferry.controller.job.references import References
from jobferry.controller.job.rows import ArrayRows
from jobferry.controller.job.snapshots import Snapshots
from jobferry.errors import Refusal
from jobferry.kube.client import SECRETS, Api, Object, Resource
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import Retryable
from jobferry.plan import packing
from jobferry.plan.model import Plan

_TOKEN = Token("jfxxxxxxxxxxxx")


class _WithoutSecrets(References):
    """Resolves a job's references, with a placeholder for each value of a Secret.

    The values are replaced as they are read, so no later step can show one in any encoding.
    """

    async def data(self, resource: Resource, name: str, *, optional: bool = False) -> Mapping[str, bytes]:
        found = await super().data(resource, name, optional=optional)
        return {key: f"<secret {name}/{key}>".encode() for key in found} if resource is SECRETS else found


async def render(api: Api, backends: BackendReconciler, job: BatchJob) -> Object:
    """Preview a job's first submission. Raises `Refusal` with the reason why it would wait or be refused."""
    job = job.but(status=JobStatus(run=job.status.run, expiries=job.status.expiries))
    chosen = backends.chosen_by(job)
    if isinstance(chosen, Retryable):
        raise Refusal(f"{chosen.reason}: {chosen.message}")
    members = chosen.members if isinstance(chosen, Pool) else (chosen,)
    if not members:
        raise Refusal(f"Pool {chosen.name} has no member for this namespace")
    references = _WithoutSecrets(api, job, backends.credentials_in(job.metadata.namespace))
    if job.spec.per_task and job.spec.array:
        table = await ArrayRows(api).of(job, references)
        await Counterparts(defaultdict(lambda: ArrayRows(api))).follow(job, table, references)
    preflights = {
        one: await Preflight.of(job, one, references, ArrayRows(api), Snapshots(api)) for one in members
    }
    running = next((one for one in members if not preflights[one].view(one).obstacle), members[0])
    preflight = preflights[running]
    plan, backend, view = preflight.plan, running.worker.backend, preflight.view(running)
    if plan is None or (backend.needs_folder and not view.placement.folder):
        assert view.obstacle
        raise Refusal(f"{view.obstacle.reason}: {view.obstacle.message}")

    tokens: dict[Token, int | None] = {_TOKEN: None}
    if array := plan.job.spec.array:
        size = min(view.task_count, array.parallelism or LARGEST_BATCH, view.max_jobs, LARGEST_BATCH)
        tokens = {_TOKEN.task(index): index for index in range(size)}
    answer = {"name": job.metadata.name, "backend": view.placement.name, "notices": plan.notices}
    namespace, name, folder = job.metadata.namespace, job.metadata.name, view.placement.folder
    handle = Handle(token=_TOKEN, namespace=namespace, name=name, given_name=plan.name, folder=folder)
    launches = [
        Launch(handle=replace(handle, token=token, index=index), plan=plan) for token, index in tokens.items()
    ]
    if plan.packing:
        launches = _packed(handle, plan, min(view.task_count, LARGEST_BATCH))
    return answer | _encoded(backend.preview(launches))


def _packed(handle: Handle, plan: Plan, size: int) -> list[Launch]:
    """Return the launches of a packed array's first batch and first allocation."""
    assert plan.packing
    handle = replace(handle, pack="QUEUE")
    allocation = replace(handle, token=handle.token.task(0), slots=plan.packing.slots)
    return [
        Launch(handle=replace(handle, tasks=indexes.below(size)), plan=plan),
        Launch(handle=allocation, plan=packing.with_totals(plan)),
    ]


def _encoded(preview: Preview) -> Object:
    """Give a preview one of the three forms that `jobferry render` prints."""
    if preview.pod:
        return {"pod": _without_nulls(preview.pod)}
    parts = {name: _as_text(part) for name, part in preview.parts.items()}
    if preview.command is None:
        return {"parts": parts}
    return {"folder": preview.folder, "files": parts, "command": preview.command}


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _as_text(content: str | bytes | Object) -> str:
    if isinstance(content, dict):
        return json.dumps(content, indent=2, ensure_ascii=False)
    return content if isinstance(content, str) else content.decode(errors="backslashreplace")
