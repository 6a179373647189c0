"""Checks a backend step by step. The operator has the key, so its view is the one that counts."""

import asyncio
import time
from collections.abc import Callable

from jobferry.api import names
from jobferry.api.backend import BatchBackend, ClusterBatchBackend, SiteStatus
from jobferry.api.meta import Condition
from jobferry.backends.registry import CAPABILITIES
from jobferry.client import diagnosis
from jobferry.client.access import Access, NoOperator
from jobferry.client.errors import JobferryError
from jobferry.client.session import POLL_INTERVAL, Session
from jobferry.client.trial import JOB, Finding, Trial
from jobferry.errors import NotReadyReason
from jobferry.kube.client import BACKENDS, CLUSTER_BACKENDS, ApiError, Object


class _Findings:
    """Collects the result of each step, and passes it on at once."""

    def __init__(self, on_step: Callable[[Finding], None]) -> None:
        self._on_step = on_step
        self.steps: list[Finding] = []

    def add(self, step: str, result: str, message: str = "", remedy: str = "") -> bool:
        """Record a step's result, and return False if it failed."""
        self.steps.append(Finding(step, result, message, remedy))
        self._on_step(self.steps[-1])
        return result != "failed"


async def doctor(
    session: Session, name: str, spec: Object, timeout: float, on_step: Callable[[Finding], None]
) -> list[Finding]:
    """Check a backend up to the first step that fails. `spec` has more fields for the test jobs."""
    backend, findings = await _backend(session, name), _Findings(on_step)
    if backend.spec.has_accounts:
        backend = backend.but(metadata=backend.metadata.but(namespace=session.namespace))
    if await _check_operator(session, findings) and _check_site(
        backend, await ready_condition(session, name, timeout), findings
    ):
        await _check_jobs(session, backend, spec, timeout, findings)
    return findings.steps


async def _backend(session: Session, name: str) -> BatchBackend:
    """Fetch the BatchBackend of this name, or else the ClusterBatchBackend."""
    if body := await session.api.get(BACKENDS.path(session.namespace, name)):
        return BatchBackend.model_validate(body)
    missing = f"There is no BatchBackend {name} in namespace {session.namespace}"
    try:
        body = await session.api.get(CLUSTER_BACKENDS.path("", name))
    except ApiError as error:
        raise JobferryError(f"{missing}, and {error}") from error
    if body is None:
        raise JobferryError(f"{missing}, and no ClusterBatchBackend of that name")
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


async def ready_condition(session: Session, name: str, timeout: float) -> Condition | None:
    """Wait for a Ready condition that is about the current spec and no longer says Connecting."""
    deadline = time.monotonic() + timeout
    while True:
        backend = await _backend(session, name)
        current = backend.status.observed_generation == backend.metadata.generation
        status = (
            await _own_account(session, name) if current and backend.spec.has_accounts else backend.status
        )
        ready = next((one for one in status.conditions if current and one.type == "Ready"), None)
        if (ready and ready.reason != NotReadyReason.CONNECTING) or time.monotonic() >= deadline:
            return ready
        await asyncio.sleep(POLL_INTERVAL)


async def _own_account(session: Session, name: str) -> SiteStatus:
    """Have the operator try the namespace's own login, and return how that went."""
    async with Access(session, backend=name) as access:
        return SiteStatus.model_validate(await access.get("account", {}))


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
    return Finding(step, "failed", f"{ready.reason}: {ready.message}", diagnosis.remedy_for(backend, ready))


async def _check_jobs(
    session: Session, backend: BatchBackend, spec: Object, timeout: float, findings: _Findings
) -> bool:
    """Run the test jobs, and report their steps. True if all passed."""
    capabilities = CAPABILITIES.get(backend.spec.type)
    if capabilities and capabilities.runs_containers and not (spec.get("image") or backend.spec.pod.image):
        return findings.add(JOB, "failed", "A container needs an image", "Give --image, such as busybox.")

    async def fault(step: str) -> Finding | None:
        ready = await ready_condition(session, backend.metadata.name, 0)
        return _not_ready(step, backend, ready) if ready and ready.status != "True" else None

    kind = names.CLUSTER_BACKEND if isinstance(backend, ClusterBatchBackend) else names.BACKEND
    trial = Trial(session, spec | {"backend": backend.metadata.name, "backendKind": kind}, timeout, fault)
    return all([findings.add(*finding) async for finding in trial.findings()])
