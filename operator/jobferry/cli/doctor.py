"""`jobferry doctor`. The operator has the key, so its view of the backend is the one that counts."""

import asyncio
import time

import typer

from jobferry.api import names
from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.meta import Condition
from jobferry.api.status import Reason
from jobferry.cli import diagnosis
from jobferry.cli.access import Access, NoOperator
from jobferry.cli.console import Format, Problem, one_line, show
from jobferry.cli.running import manifest
from jobferry.cli.session import POLL_INTERVAL, Session, is_over
from jobferry.cli.waiting import state_of
from jobferry.errors import Trouble
from jobferry.kube import BACKENDS, CLUSTER_BACKENDS, JOBS, ApiError, Object

_COLOURS = {"ok": "green", "failed": "red", "skipped": "yellow"}
_NOT_SHARED = "Check that compute nodes can write spec.workRoot at the same path, and spec.prologue."
_JOB_REMEDIES: dict[str | None, str] = {
    Reason.BACKEND_NOT_FOUND: "Have the backend's namespaceSelector select this namespace.",
    Reason.REJECTED: "Give --queue or --account, and put what the site needs in the backend's spec.defaults.",
    Reason.QUEUED: "The queue is busy. Give a longer --timeout, or another --queue.",
    Reason.LOST: _NOT_SHARED,
    Reason.START_ERROR: _NOT_SHARED,
    Reason.ERROR: _NOT_SHARED,
}


class _Findings:
    def __init__(self, output: Format | None) -> None:
        self._output = output
        self.steps: list[Object] = []

    def add(self, step: str, result: str, message: str = "", remedy: str = "") -> bool:
        """Whether to go on."""
        self.steps.append({"step": step, "result": result, "message": message, "remedy": remedy})
        if not self._output:
            mark = typer.style(f"{result:<8}", fg=_COLOURS[result])
            typer.echo(f"{mark} {step}" + (f": {one_line(message)}" if message else ""))
            if remedy:
                typer.echo(f"\n{one_line(remedy)}")
        return result != "failed"


async def doctor(session: Session, name: str, spec: Object, timeout: float, output: Format | None) -> int:
    """`spec` has further fields for the test job."""
    backend, findings = await _backend(session, name), _Findings(output)
    well = (
        await _check_operator(session, findings)
        and _check_site(backend, await _ready(session, name, timeout), findings)
        and await _check_job(session, backend, spec, timeout, findings)
    )
    if output:
        show({"backend": name, "healthy": well, "steps": findings.steps}, output)
    return 0 if well else 1


async def _backend(session: Session, name: str) -> BatchBackend:
    if body := await session.api.get(BACKENDS.path(session.namespace, name)):
        return BatchBackend.model_validate(body)
    missing = f"There is no BatchBackend {name} in namespace {session.namespace}"
    try:
        body = await session.api.get(CLUSTER_BACKENDS.path("", name))
    except ApiError as error:
        raise Problem(f"{missing}, and {error}") from error
    if body is None:
        raise Problem(f"{missing}, and no ClusterBatchBackend of that name")
    return ClusterBatchBackend.model_validate(body)


async def _check_operator(session: Session, findings: _Findings) -> bool:
    """A backend stays Ready after its operator has stopped, so only a fresh answer tells."""
    try:
        async with Access(session, job="doctor") as access:
            return findings.add(diagnosis.OPERATOR, "ok", (await access.open()).message or "")
    except NoOperator:
        remedy = "Start `jobferry operator` against this cluster. If it is running, read its log."
        return findings.add(diagnosis.OPERATOR, "failed", "No operator answers", remedy)
    except ApiError as error:
        if error.status != 403:
            raise
        return findings.add(diagnosis.OPERATOR, "skipped", str(error))


async def _ready(session: Session, name: str, timeout: float) -> Condition | None:
    """The condition, once it is about the current spec."""
    deadline = time.monotonic() + timeout
    while True:
        backend = await _backend(session, name)
        current = backend.status.observed_generation == backend.metadata.generation
        ready = next((one for one in backend.status.conditions if current and one.type == "Ready"), None)
        if (ready and ready.reason != Trouble.CONNECTING) or time.monotonic() >= deadline:
            return ready
        await asyncio.sleep(POLL_INTERVAL)


def _check_site(backend: BatchBackend, ready: Condition | None, findings: _Findings) -> bool:
    if ready is None:
        remedy = "Start `jobferry operator`. If it is running, its log says why it leaves this backend out."
        return findings.add(diagnosis.OPERATOR, "failed", "The backend has no current status", remedy)
    steps = diagnosis.steps_of(backend.spec)
    if ready.status == "True":
        return all(findings.add(step, "ok") for step in steps)
    found = diagnosis.diagnose(ready.reason, ready.message, backend.spec)
    for step in steps[: steps.index(found.step)] if found.step in steps else ():
        findings.add(step, *(["ok"] if step in found.passed else ["skipped", "not checked yet"]))
    namespace = backend.metadata.namespace
    home = f"namespace {namespace}" if namespace else "the operator's namespace"
    remedy = found.remedy.format(**diagnosis.particulars(backend.spec, ready.message), home=home)
    return findings.add(found.step, "failed", f"{ready.reason}: {ready.message}", remedy)


async def _check_job(
    session: Session, backend: BatchBackend, spec: Object, timeout: float, findings: _Findings
) -> bool:
    if backend.spec.type in ("pod", "awsbatch") and not (spec.get("image") or backend.spec.pod.image):
        return findings.add(
            diagnosis.JOB, "failed", "A container needs an image", "Give --image, such as busybox."
        )
    kind = names.BACKEND if backend.metadata.namespace else names.CLUSTER_BACKEND
    spec = spec | {"backend": backend.metadata.name, "backendKind": kind, "command": ["echo", "hello"]}
    body = manifest(None, spec) | {"metadata": {"generateName": "doctor-"}}
    job, deadline = BatchJob.model_validate(await session.create(JOBS, body)), time.monotonic() + timeout
    try:
        while not (
            is_over(job) or job.status.reason == Reason.BACKEND_NOT_FOUND or time.monotonic() > deadline
        ):
            await asyncio.sleep(POLL_INTERVAL)
            job = await session.again(job)
    finally:
        await session.api.delete(JOBS.path(session.namespace, job.metadata.name), {"uid": job.metadata.uid})
    if job.status.exit_code == 0:
        return findings.add(diagnosis.JOB, "ok", job.status.message or "")
    usual = "Look this reason up in docs/troubleshooting.md."
    late = "" if is_over(job) else f"It had not ended after {timeout:g} s: --timeout allows longer. "
    remedy = _JOB_REMEDIES.get(job.status.reason, late + usual)
    return findings.add(diagnosis.JOB, "failed", state_of(job), remedy)
