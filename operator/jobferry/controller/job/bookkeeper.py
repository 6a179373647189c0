"""Gets each charge from a job's status into the metrics and into its site's ledger.

The status keeps a charge until the next one replaces it. With each write of the status, and before the job
goes, the charge is posted again unless this operator knows that the ledger has it.
"""

from functools import partial

from jobferry import metrics
from jobferry.api.charges import Charge
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.job.state import JobState
from jobferry.dispatch.postings import PendingPosting
from jobferry.dispatch.worker import BackendWorker
from jobferry.jobscript.ledger import Posting
from jobferry.kube.work_queue import WorkQueue
from jobferry.lifecycle import charges


class Bookkeeper:
    """Posts jobs' charges."""

    def __init__(self, backends: BackendReconciler, queue: WorkQueue) -> None:
        self._backends, self._queue = backends, queue

    def saved(self, job: BatchJob, status: JobStatus, state: JobState) -> None:
        """Post what the step from the job's status to `status` has charged, and what may be overdue."""
        news = charges.added(job.status, status)
        metrics.note_usage(job.metadata.namespace, status.backend, news)
        kept = {one.covers for one in status.charges or ()}
        for charge in [*(job.status.charges or ()), *news]:
            if (worker := self._worker(job, charge)) and not _is_posted(charge, worker, state):
                self._post(job, charge, worker, state)
            if charge.covers not in kept:
                state.postings.pop(charge.covers, None)

    def settle(self, job: BatchJob, state: JobState) -> bool:
        """Post the charges of a job that is about to go. True once no site that answers still lacks one."""
        is_settled = True
        for charge in job.status.charges or ():
            earlier_worker, pending = state.postings.get(charge.covers, (None, None))
            # One more try is all that a full disk gets, since it must not keep jobs from being deleted.
            if pending and (pending.is_written or (pending.on_tried and not pending.posting)):
                continue
            if worker := self._worker(job, charge):
                if not (pending and pending.posting and worker is earlier_worker):
                    pending = self._post(job, charge, worker, state)
                if not pending.on_tried:
                    pending.on_tried = partial(self._queue.add, (job.metadata.namespace, job.metadata.name))
                    worker.post(pending)
                is_settled &= worker.has_failed
        return is_settled

    def _worker(self, job: BatchJob, charge: Charge) -> BackendWorker | None:
        """Return the worker that reaches the ledger where a charge belongs, if there is one."""
        place = charge.backend
        running = self._backends.at(place, job.metadata.namespace) if place.folder else None
        is_there = running and running.worker.backend.ledger and running.placement.site == place.site
        return running.worker if running and is_there else None

    def _post(self, job: BatchJob, charge: Charge, worker: BackendWorker, state: JobState) -> PendingPosting:
        pending = PendingPosting(Posting(job=job.metadata.name, charge=charge))
        state.postings[charge.covers] = worker, pending
        worker.post(pending)
        return pending


def _is_posted(charge: Charge, worker: BackendWorker, state: JobState) -> bool:
    """True if the ledger has the charge, or the backend's present worker is about to write it."""
    earlier_worker, pending = state.postings.get(charge.covers, (None, None))
    return bool(pending and (pending.is_written or (pending.posting and earlier_worker is worker)))
