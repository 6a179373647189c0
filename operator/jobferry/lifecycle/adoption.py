"""Decides whether a job takes over a run that its site knows of, and that its status does not.

Each submission leaves the job's status in the site's journal. To adopt a run is to put that status back, and
the lifecycle then goes on as it does after a restart of the operator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.api.lineage import Lineage
from jobferry.api.status import JobStatus, Reason
from jobferry.api.token import Token
from jobferry.lifecycle import edits, reruns
from jobferry.lifecycle.desired_state import RESTORED
from jobferry.lifecycle.evidence import EarlierRun, Found, Retryable

LOOK_AGAIN = 300
"""How long a job that is held waits before it reads the journal again, in seconds."""
NONE = "none"
"""The value of the annotation with which a job adopts nothing."""


@dataclass(frozen=True)
class Resolved:
    """Holds the status with which a job goes on, once it is clear what the journal's entries are to it."""

    status: JobStatus
    adopted: str | None = None
    """Says which run it has taken over, if any."""


def is_new(job: BatchJob) -> bool:
    """True if nothing of the job was ever submitted, as far as its status knows."""
    status = job.status
    return not (status.lineage or status.leftovers or status.expiries or edits.has_begun(status))


def lineage_of(job: BatchJob) -> Lineage:
    """Return the job's lineage, or else one with no submissions.

    A run that began without a lineage has its folder, and cannot move to another.
    """
    return job.status.lineage or Lineage(
        id=job.folder_id, apart=not is_new(job) or None, expired_at=job.status.final_entry
    )


def with_submission(job: BatchJob, status: JobStatus, token: Token) -> JobStatus:
    """Add to the lineage, if `status` records an attempt or a batch that the job's present status lacks."""
    if set(status.live_tokens) <= set(job.status.live_tokens):
        return status
    lineage = status.lineage or lineage_of(job)
    return status.but(lineage=lineage.with_submission(token))


def with_hold(status: JobStatus) -> JobStatus:
    """Note that the job waits to learn whether a run in the journal is its own."""
    assert status.lineage
    return status.but(lineage=status.lineage.but(held=True))


def without_hold(status: JobStatus, now: datetime) -> JobStatus:
    """End the job's hold, if it has one. Its time in the queue begins now."""
    if not (status.lineage and status.lineage.held):
        return status
    array = status.array and status.array.but(
        batches=[one.but(submit_time=now) for one in status.array.batches]
    )
    return status.but(
        lineage=status.lineage.but(held=None), array=array, submit_time=status.submit_time and now
    )


def after_step(status: JobStatus, now: datetime) -> JobStatus:
    """End the hold of a job that has been submitted after all, or is no longer about to be."""
    accepted = status.native_id or (status.array and any(one.accepted for one in status.array.batches))
    return without_hold(status, now) if accepted or not status.pinned else status


def overtaken(job: BatchJob, own: EarlierRun | None, here: Placement) -> Resolved | None:
    """Adopt the job's own entry if that is later than its status, which must then come from a backup."""
    if own and not _knows(job.status, own) and not _doubt(own, here, chosen=False, or_else=""):
        return _adopt(job, own, here)
    return None


def _knows(status: JobStatus, run: EarlierRun) -> bool:
    """True if a status has all that its own entry in the journal says."""
    return bool(
        status.lineage
        and run.status
        and run.status.lineage
        and status.lineage.follows(run.status.lineage)
        and (status.expiries or 0) >= (run.status.expiries or 0)
    )


def resolve(
    job: BatchJob, found: Found, place_of: Callable[[EarlierRun], Placement], is_ours: Callable[[str], bool]
) -> Resolved | Retryable:
    """Adopt one of the runs that were found, go on without them, or say why the job is held.

    `place_of` gives the backend on which a run was found. `is_ours` tells whether the backend that wrote an
    entry is one of this cluster's.
    """
    lineage, choice = job.status.lineage, job.metadata.annotations.get(names.ADOPT_ANNOTATION)
    assert lineage
    if own := next((run for run in found.runs if run.id == lineage.id), None):
        if _knows(job.status, own):
            return Resolved(job.status)
        doubt = _doubt(own, place_of(own), chosen=choice == own.id, or_else=f"remove {own.path}")
        return doubt or _adopt(job, own, place_of(own))
    # A job of this name that this cluster once had is gone, or this one could not exist.
    ours = [run for run in found.runs if is_ours(run.writer) and _is_alike(job, run)]
    chosen = [run for run in found.runs if run.id == choice]
    if found.runs and choice not in (None, NONE) and not chosen:
        return _held(f"The annotation {names.ADOPT_ANNOTATION} names no run of this job", found.runs)
    runs = chosen or ([] if choice == NONE else ours or _candidates(job, found.runs))
    if not runs:
        restored = names.RESTORED_LABEL in job.metadata.labels
        return RESTORED if restored else Resolved(job.status.but(lineage=lineage.but(apart=True)))
    if len(runs) > 1:
        return _held(f"The site has {len(runs)} runs of this job", runs)
    (run,) = runs
    here = place_of(run)
    if doubt := _doubt(run, here, chosen=bool(chosen), or_else=f"annotate it with {_annotation(NONE)}"):
        return doubt
    if run.alive_at and not (chosen or ours):
        why = (
            "The job has a run from a backend that may live on in another cluster. It adopts that run once"
            " the backend has been silent for long enough, which is 25 minutes by default"
        )
        return _held(why, runs)
    return _adopt(job, run, here)


def _candidates(job: BatchJob, runs: Sequence[EarlierRun]) -> list[EarlierRun]:
    """Return the runs of other clusters that may be this job's own."""
    created = job.metadata.creation_timestamp
    # A cluster that has shown life since this job exists is no predecessor.
    return [
        run
        for run in runs
        if _is_alike(job, run) and not (run.alive_at and created and run.alive_at > created)
    ]


def _is_alike(job: BatchJob, run: EarlierRun) -> bool:
    """True if the run has this job's name and work, or cannot be read."""
    if run.status is None:
        return True
    spec = reruns.applied(job.but(status=run.status)).spec
    return run.name == job.metadata.name and not edits.work_changed(spec, run.status)


def _doubt(run: EarlierRun, here: Placement, *, chosen: bool, or_else: str) -> Retryable | None:
    """Return why the run cannot be taken over as it is. `or_else` says how to run the job without it."""
    place = run.status and run.status.latest_placement
    if not place:
        why = f"The job may have run, but {run.path} cannot be read, or is from a later jobferry"
    elif place.site != here.site and not chosen:
        why = (
            f"The job has run on {place.site}. If that is the same scheduler, annotate it with"
            f" {_annotation(run.id)}"
        )
    else:
        return None
    return Retryable(Reason.HELD, f"{why}. To run it anew, {or_else}")


def _held(why: str, runs: Sequence[EarlierRun]) -> Retryable:
    ids = " or ".join(run.id for run in runs)
    return Retryable(
        Reason.HELD, f"{why}. To adopt a run, annotate the job with {_annotation(ids)}; to run anew, ={NONE}"
    )


def _annotation(value: str) -> str:
    return f"{names.ADOPT_ANNOTATION}={value}"


def _adopt(job: BatchJob, run: EarlierRun, here: Placement) -> Resolved:
    """Return the run's status, on this job's backend. It may name no other, since jobs can forge it."""
    status = run.status
    assert status
    lineage, attempt, array = status.lineage, status.attempt, status.array
    assert lineage

    def moved(place: Placement) -> Placement:
        return here.but(folder=place.folder)

    if attempt:
        attempt = attempt.but(placement=moved(attempt.placement), adopted=True)
    if array:
        batches = [batch.but(adopted=True) for batch in array.batches]
        array = array.but(placement=moved(array.placement), batches=batches)
    # A job that was turned away at its first submission has no folder yet.
    own = job.status.folders if job.status.lineage and job.status.lineage.serial > 1 else []
    folders = [*own, *map(moved, status.leftovers or ())]
    status = status.but(
        backend=here.name,
        attempt=attempt,
        array=array,
        leftovers=list({place.where: place for place in folders}.values()) or None,
        lineage=lineage.but(held=None, expired_at=lineage.expired_at and moved(lineage.expired_at)),
        overflowed_from=None,
        charges=job.status.charges,
        # It answers to no spec until the lifecycle has compared the two.
        observed_generation=-1,
        conditions=[],
    )
    assert status.latest_placement
    return Resolved(status, f"It takes over run {status.run or 1} in {status.latest_placement.folder}")
