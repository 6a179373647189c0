"""What becomes of a finished job when its time to live is over."""

from datetime import datetime, timedelta

from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.lifecycle.decision import Action, Decision

# Flux and Argo CD would make a deleted job again, and it would run again.
_TRACKING = {
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/hook",
    "app.kubernetes.io/instance",
}


def is_from_git(job: BatchJob) -> bool:
    """True if Flux or Argo CD tracks the job, and so would make it again."""
    return not _TRACKING.isdisjoint({*job.metadata.labels, *job.metadata.annotations})


def expire(job: BatchJob, now: datetime, *, needed: bool) -> Decision:
    """Decide whether a finished job stays for now, is deleted, or gives up only its folders and pods.

    The object stays if Flux or Argo CD tracks it. `needed` says that another job has yet to read this one's
    result, which puts off the expiry.
    """
    status, ttl = job.status, job.spec.ttl_seconds_after_finished
    if ttl is None or needed:
        return Decision(status)
    due = (status.finish_time or now) + timedelta(seconds=ttl)
    if now < due:
        return Decision(status, wake=due)
    if not is_from_git(job):
        return Decision(status, Action.DELETE)
    if not status.expired and names.ORPHAN_ANNOTATION not in job.metadata.annotations:
        # Saved first, so that no later run can be given a folder that is about to go.
        place = status.latest_placement
        folders = status.folders
        if status.lineage and place and place.folder:
            # The final entry of an earlier run goes with that run's folder.
            if (earlier := status.lineage.expired_at) and _journal_of(earlier) != _journal_of(place):
                folders = [earlier, *folders]
            status = status.but(lineage=status.lineage.but(expired_at=place))
        return Decision(
            status.but(expired=True, expiries=(status.expiries or 0) + 1, leftovers=folders or None)
        )
    return Decision(status, Action.EXPIRE if status.expired else None)


def _journal_of(place: Placement) -> str:
    return place.where.rpartition("/")[0]
