"""Finds a job's earlier runs where no submission looks: while it waits, and on its pool's other members.

Each inspection lists the names in a backend's journal, so a job whose name is in none costs no session.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta

from jobferry import clock
from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.running import RunningBackend
from jobferry.dispatch.errands import Chore, Errand
from jobferry.errors import NotReadyReason
from jobferry.lifecycle import adoption, expiry
from jobferry.lifecycle.evidence import EarlierRun, Retryable

# A cluster that has been rebuilt has long adopted its runs by then.
_RECOVERY = timedelta(days=1)


def may_adopt(job: BatchJob) -> bool:
    """True if the job is new, and has not been told to run anew."""
    return adoption.is_new(job) and job.metadata.annotations.get(names.ADOPT_ANNOTATION) != adoption.NONE


def may_find(job: BatchJob, backends: Sequence[RunningBackend]) -> bool:
    """True if the job may adopt a run, and a backend has its name or is still connecting."""
    known = ((_may_know(one, job), one.failure) for one in backends)
    return may_adopt(job) and any(answer or (answer is None and not failure) for answer, failure in known)


def runs_of(
    job: BatchJob,
    backends: Sequence[RunningBackend],
    chosen: RunningBackend | None,
    looks: dict[RunningBackend, Errand],
    is_ours: Callable[[str], bool],
) -> dict[EarlierRun, RunningBackend] | Retryable:
    """Return the latest entry of each run that may be the job's, with its backend, or say that it looks.

    `chosen` is the backend that the job is about to go to. `looks` holds the reads that it has asked for.
    `is_ours` tells the ids of this cluster's backends.
    """

    def is_worth_a_look(backend: RunningBackend) -> bool:
        journal = backend.worker.backend.journal
        if not journal or backend.worker.not_ready or backend.name in (job.status.overflowed_from or ()):
            return False
        # Another cluster may have written the name since the last inspection.
        return bool(
            journal.may_know(job)
            or (chosen and adoption.is_new(job) and not all(map(is_ours, journal.users)))
        )

    knowing = [*filter(is_worth_a_look, backends)]
    # The submission looks too, but a new job in a pool could move on before that has been answered.
    if not knowing or (knowing == [chosen] and not (len(backends) > 1 and may_adopt(job))):
        return {}
    for backend in knowing:
        if backend not in looks:
            looks[backend] = backend.worker.run_errand(Errand(Chore.LOOK, job, job.metadata.uid))
    if waiting := [one.name for one in knowing if not looks[one].done]:
        return Retryable(Reason.SUBMITTING, f"It looks for an earlier run on {', '.join(waiting)}")
    found = [(run, one) for one in knowing if (answer := looks[one].found) for run in answer.runs]
    latest = {run.id: (run, one) for run, one in sorted(found, key=lambda pair: _rank(*pair))}
    return dict(pair for pair in latest.values() if may_adopt(job) or pair[0].id == job.folder_id)


def _may_know(member: RunningBackend, job: BatchJob) -> bool | None:
    journal = member.worker.backend.journal
    return journal.may_know(job) if journal else False


def _rank(run: EarlierRun, member: RunningBackend) -> tuple[bool, int, int, bool, bool]:
    """Order the entries of one run, the one to go by last. Members that share a workRoot show the same."""
    status = run.status
    if not (status and status.lineage and (place := status.latest_placement)):
        return True, 0, 0, False, False
    same_site, same_name = place.site == member.worker.backend.site, place.name == member.name
    return False, status.lineage.serial, status.expiries or 0, same_site, same_name


def blind_spot(job: BatchJob, pool: Pool) -> Retryable | None:
    """Say why a new job must wait for a member that cannot be asked now, or return None if it need not.

    Going on without a member is what a pool is for, so only a job that may well have run there waits.
    """
    if not may_adopt(job):
        return None
    comes_back = expiry.is_from_git(job) or names.RESTORED_LABEL in job.metadata.labels
    created = pool.resource.metadata.creation_timestamp
    rebuilt = bool(created and clock.now() - created < _RECOVERY)
    causes = [str(one) for one in pool.faults if one.reason is NotReadyReason.MEMBER_NOT_FOUND]
    causes = causes if comes_back and rebuilt else []
    for member in pool.members:
        failure, known = member.failure, _may_know(member, job)
        if not member.worker.not_ready or known is False:
            continue
        if not failure:
            return Retryable(Reason.BACKEND_NOT_READY, f"It waits for {member.name} to connect")
        # A namespace without a Secret has no account there, on which anything could have run.
        is_untried = member.knows_site and not member.resource.status.version
        if known or (comes_back and (rebuilt or is_untried)):
            causes.append(f"{member.name} is not ready: {failure}")
    if not causes:
        return None
    return Retryable(
        Reason.HELD,
        f"The job may have run on a member of pool {pool.name} that cannot be asked. To run it without"
        f" that, annotate it with {names.ADOPT_ANNOTATION}={adoption.NONE}. {'. '.join(causes)}",
    )
