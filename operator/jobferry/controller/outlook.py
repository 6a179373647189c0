"""What the lifecycle is told about a job's backend, and the plan behind it."""

from dataclasses import dataclass, replace

from jobferry.api import units
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Reason
from jobferry.backends.contract import Places
from jobferry.backends.plan import Plan
from jobferry.controller.references import Missing, References
from jobferry.controller.rows import Table, Tables
from jobferry.controller.served import Served
from jobferry.errors import Refusal
from jobferry.lifecycle import edits
from jobferry.lifecycle.decide import is_array, upcoming
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.evidence import Deferred, Refused


@dataclass(frozen=True)
class Outlook:
    """What would be submitted now, or why nothing can be."""

    plan: Plan | None = None
    table: Table | None = None
    obstacle: Refused | Deferred | None = None

    @classmethod
    async def of(cls, job: BatchJob, served: Served, references: References, tables: Tables) -> "Outlook":
        planned = job.but(status=upcoming(job))
        # An attempt of the old run must not be submitted with the new spec, and needs no plan to end.
        if edits.work_changed(job.spec, planned.status):
            return cls()
        try:
            table = await tables.of(planned, references) if is_array(planned.status, job) else None
            material = replace(
                await references.material(served.poller.backend.site), rows=table.rows if table else ()
            )
            plan = served.poller.backend.plan(planned, material)
            if references.unready:
                return cls(obstacle=Deferred(Reason.WAITING_FOR_DEPENDENCY, references.unready))
            return cls(plan, table)
        except Missing as missing:
            return cls(obstacle=Deferred(missing.reason, str(missing)))
        except Refusal as refusal:
            return cls(obstacle=Refused(refusal.reason, str(refusal)))

    def view(self, served: Served) -> BackendView:
        backend, name, plan = served.poller.backend, served.resource.metadata.name, self.plan
        obstacle, limits = self.obstacle, backend.spec.limits
        if not obstacle and (trouble := served.poller.trouble):
            message = f"Backend {name} is not ready: {trouble.trouble}: {trouble}"
            obstacle = Deferred(Reason.BACKEND_NOT_READY, message)
        places = backend.places(plan) if plan else Places(None, None, None)
        nodes = (plan and plan.resources.nodes) or 1
        return BackendView(
            placement=Placement(kind=served.kind, name=name, site=backend.site, folder=places.folder),
            noun=backend.noun,
            accounting_delay=backend.accounting_delay,
            obstacle=obstacle,
            work_dir=places.work_dir,
            time_limit=plan.asked_time if plan else None,
            memory=plan.asked_memory if plan else None,
            most_time=units.seconds(limits.time_limit) if limits.time_limit else None,
            most_memory=units.format_mebibytes(units.mebibytes(limits.memory) // nodes)
            if limits.memory
            else None,
            max_jobs=backend.spec.max_jobs,
            task_count=self.table.count if self.table else 0,
            rows=self.table.digest if self.table else None,
            record=places.record,
        )


def may_submit(status: JobStatus) -> bool:
    """Whether a job that is not over could have something to submit."""
    return not (status.live_attempt and status.native_id)
