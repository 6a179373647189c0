"""Adds the queue's limit, and what to change, to a scheduler's word that a job cannot start."""

from collections.abc import Sequence
from dataclasses import replace

from jobferry.api.backend import QueueLimits
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.controller.job.attempts import live_attempts
from jobferry.controller.job.placement import Target
from jobferry.controller.job.preflight import Preflight
from jobferry.controller.job.references import References
from jobferry.controller.job.state import Progress
from jobferry.lifecycle.evidence import Evidence, Refused, Stage
from jobferry.plan import packing, queues
from jobferry.plan.model import Plan


async def added(
    evidence: dict[Token, Evidence], job: BatchJob, target: Target, references: References, progress: Progress
) -> dict[Token, Evidence]:
    """Return the evidence, with advice for each attempt that is refused or stuck."""
    running = target.running
    if not (running and running.worker.queues and any(map(_cannot_start, evidence.values()))):
        return evidence
    plan = target.preflight.plan
    # A job that is in the scheduler is not planned otherwise.
    if not (plan or job.status.array):
        plan = (await Preflight.of(job, running, references, progress.array_rows, progress.snapshots)).plan
    if not plan:
        return evidence
    advice: dict[Token, str] = {}
    for attempt, handle in live_attempts(job):
        token = attempt.token
        if _cannot_start(evidence[token]):
            if token.batch not in advice:
                advice[token.batch] = _advice(plan.for_attempt(attempt), handle, running.worker.queues)
            evidence[token] = _with(evidence[token], advice[token.batch])
    return evidence


def _advice(plan: Plan, handle: Handle, limits: Sequence[QueueLimits]) -> str:
    if not handle.slots:
        return queues.advice(plan, limits)
    words = queues.advice(packing.allocation(plan, handle.slots), limits)
    words = words.replace("spec.timeLimit", "spec.array.pack.timeLimit")
    return words.replace("spec.resources.", "spec.array.pack.slots or spec.resources.")


def _cannot_start(known: Evidence) -> bool:
    seen = known.observation
    stuck = seen and seen.stage is Stage.WAITING and seen.reason is Reason.UNSCHEDULABLE
    return bool(stuck) or isinstance(known.submit_error, Refused)


def _with(known: Evidence, advice: str) -> Evidence:
    error, seen = known.submit_error, known.observation
    if advice and isinstance(error, Refused):
        return replace(known, submit_error=replace(error, message=f"{error.message.rstrip('.')}. {advice}"))
    if advice and seen:
        return replace(known, observation=replace(seen, detail=f"{seen.detail}. {advice}".removeprefix(". ")))
    return known
