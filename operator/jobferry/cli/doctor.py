"""`jobferry doctor`. The operator has the key, so its view of the backend is the one that counts."""

import asyncio
import time

import typer

from jobferry.api import names
from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.api.meta import Condition
from jobferry.backends.registry import CAPABILITIES
from jobferry.cli import diagnosis
from jobferry.cli.access import Access, NoOperator
from jobferry.cli.console import CliError, Format, one_line, show
from jobferry.cli.session import POLL_INTERVAL, Session
from jobferry.cli.trial import JOB, Finding, Trial
from jobferry.errors import NotReadyReason
from jobferry.kube.client import BACKENDS, CLUSTER_BACKENDS, ApiError, Object

_COLOURS = {"ok": "green", "failed": "red", "skipped": "yellow"}


class _Findings:
    """Collects the result of each step, and prints it at once unless --output was given."""

    def __init__(self, output: Format | None) -> None:
        self._output = output
        self.steps: list[Object] = []

    def add(self, step: str, result: str, message: str = "", remedy: str = "") -> bool:
        """Record a step's result, and return False if it failed."""
        self.steps.append({"step": step, "result": result, "message": message, "remedy": remedy})
        if not self._output:
            mark = typer.style(f"{result:<8}", fg=_COLOURS[result])
            typer.echo(f"{mark} {step}" + (f": {one_line(message)}" if message else ""))
            if remedy:
                typer.echo(f"\n{one_line(remedy)}")
        return result != "failed"


async def doctor(session: Session, name: str, spec: Object, timeout: float, output: Format | None) -> int:
    """Check a backend step by step, and return the exit code. `spec` has more fields for the test jobs."""
    backend, findings = await _backend(session, name), _Findings(output)
    well = (
        await _check_operator(session, findings)
        and _check_site(backend, await _ready(session, name, timeout), findings)
        and await _check_jobs(session, backend, spec, timeout, findings)
    )
    if output:
        show({"backend": name, "healthy": well, "steps": findings.steps}, output)
    return 0 if well else 1


async def _backend(session: Session, name: str) -> BatchBackend:
    """Fetch the BatchBackend of this name, or else the ClusterBatchBackend."""
    if body := await session.api.get(BACKENDS.path(session.namespace, name)):
        return BatchBackend.model_validate(body)
    missing = f"There is no BatchBackend {name} in namespace {session.namespace}"
    try:
        body = await session.api.get(CLUSTER_BACKENDS.path("", name))
    except ApiError as error:
        raise CliError(f"{missing}, and {error}") from error
    if body is None:
        raise CliError(f"{missing}, and no ClusterBatchBackend of that name")
    return ClusterBatchBackend.model_validate(body)


async def _check_operator(session: Session, findings: _Findings) -> bool:
    """Check that an operator answers now. A backend stays Ready after its operator has stopped."""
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
    """Wait for a Ready condition that is about the current spec and no longer says Connecting."""
    deadline = time.monotonic() + timeout
    while True:
        backend = await _backend(session, name)
        current = backend.status.observed_generation == backend.metadata.generation
        ready = next((one for one in backend.status.conditions if current and one.type == "Ready"), None)
        if (ready and ready.reason != NotReadyReason.CONNECTING) or time.monotonic() >= deadline:
            return ready
        await asyncio.sleep(POLL_INTERVAL)


def _check_site(backend: BatchBackend, ready: Condition | None, findings: _Findings) -> bool:
    """Report the steps that the Ready condition shows as passed or failed. True if all passed."""
    if ready is None:
        remedy = "Start `jobferry operator`. If it is running, its log says why it leaves this backend out."
        return findings.add(diagnosis.OPERATOR, "failed", "The backend has no current status", remedy)
    steps = diagnosis.steps_of(backend.spec)
    if ready.status == "True":
        return all(findings.add(step, "ok") for step in steps)
    found = diagnosis.diagnose(ready.reason, ready.message, backend.spec)
    for step in steps[: steps.index(found.step)] if found.step in steps else ():
        findings.add(step, *(["ok"] if step in found.passed else ["skipped", "not checked yet"]))
    return findings.add(*_not_ready(found.step, backend, ready))


def _not_ready(step: str, backend: BatchBackend, ready: Condition) -> Finding:
    """Turn a false Ready condition into a failed step with its remedy."""
    namespace = backend.metadata.namespace
    home = f"namespace {namespace}" if namespace else "the operator's namespace"
    remedy = diagnosis.diagnose(ready.reason, ready.message, backend.spec).remedy
    remedy = remedy.format(**diagnosis.particulars(backend.spec, ready.message), home=home)
    return Finding(step, "failed", f"{ready.reason}: {ready.message}", remedy)


async def _check_jobs(
    session: Session, backend: BatchBackend, spec: Object, timeout: float, findings: _Findings
) -> bool:
    """Run the test jobs, and report their steps. True if all passed."""
    capabilities = CAPABILITIES.get(backend.spec.type)
    if capabilities and capabilities.runs_containers and not (spec.get("image") or backend.spec.pod.image):
        return findings.add(JOB, "failed", "A container needs an image", "Give --image, such as busybox.")

    async def fault(step: str) -> Finding | None:
        ready = await _ready(session, backend.metadata.name, 0)
        return _not_ready(step, backend, ready) if ready and ready.status != "True" else None

    kind = names.BACKEND if backend.metadata.namespace else names.CLUSTER_BACKEND
    trial = Trial(session, spec | {"backend": backend.metadata.name, "backendKind": kind}, timeout, fault)
    return all([findings.add(*finding) async for finding in trial.findings()])
