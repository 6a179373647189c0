"""Plans what a job would submit to a backend, before the lifecycle decides whether it does."""

from dataclasses import dataclass, replace

from jobferry.api import units
from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Reason
from jobferry.api.versions import Snapshot
from jobferry.backends.contract import Places
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.job.references import Missing, References
from jobferry.controller.job.rows import ArrayRows, RowSet
from jobferry.controller.job.snapshots import Snapshots, Version
from jobferry.errors import Refusal
from jobferry.lifecycle import edits
from jobferry.lifecycle.decide import is_array, upcoming
from jobferry.lifecycle.decision import PACK_MARGIN, BackendView
from jobferry.lifecycle.evidence import Refused, Retryable
from jobferry.plan.model import Plan


@dataclass(frozen=True)
class Preflight:
    """Holds the plan of what a job would submit to one backend now, or the reason why it has none."""

    plan: Plan | None = None
    rows: RowSet | None = None
    obstacle: Refused | Retryable | None = None
    version: Version | None = None
    snapshot: Snapshot | None = None

    @classmethod
    async def of(
        cls,
        job: BatchJob,
        running: RunningBackend,
        references: References,
        array_rows: ArrayRows,
        snapshots: Snapshots,
    ) -> "Preflight":
        """Read what the job refers to, and have the backend plan it. It needs no connection to the site."""
        planned = job.but(status=upcoming(job))
        # An attempt of the old run must not be submitted with the new spec, and needs no plan to end.
        if edits.work_changed(job.spec, planned.status):
            return cls()
        try:
            rows = await array_rows.of(planned, references) if is_array(planned.status, job) else None
            version = await snapshots.of(planned, references)
            references = references.fixed(version.spec, version.config_maps)
            resolved = replace(
                await references.resolved(running.worker.backend.site), rows=rows.rows if rows else ()
            )
            plan = running.worker.backend.plan(planned.but(spec=version.spec), resolved)
            if references.unready:
                return cls(obstacle=Retryable(Reason.WAITING_FOR_DEPENDENCY, references.unready))
            if plan.array_from_script and plan.numbering:
                rows = rows or RowSet(len(plan.numbering.numbers), [])
                # Only now is the job known for an array, whose spec is copied from its first status on.
                if not planned.status.array:
                    version = await snapshots.of(plan.job, references)
            return cls(
                plan, rows, version=version, snapshot=version.snapshot(planned, rows.digest if rows else None)
            )
        except Missing as missing:
            # An attempt that is not yet submitted must learn that its inputs are outdated all the same.
            if planned.status.pinned:
                await references.check_upstreams(running.worker.backend.site)
            if references.unready:
                return cls(obstacle=Retryable(Reason.WAITING_FOR_DEPENDENCY, references.unready))
            return cls(obstacle=Retryable(missing.reason, str(missing)))
        except Refusal as refusal:
            return cls(obstacle=Refused(refusal.reason, str(refusal)))

    def view(self, running: RunningBackend) -> BackendView:
        """Describe the backend for the lifecycle, together with what this preflight has found."""
        backend, name, plan = running.worker.backend, running.resource.metadata.name, self.plan
        obstacle, limits = self.obstacle, backend.spec.limits
        if not obstacle and (failure := running.worker.not_ready):
            message = f"Backend {name} is not ready: {failure.reason}: {failure}"
            obstacle = Retryable(Reason.BACKEND_NOT_READY, message)
        places = backend.places(plan) if plan else Places(None, None, None)
        nodes = (plan and plan.resources.nodes) or 1
        packing = plan.packing if plan else None
        margin = PACK_MARGIN if packing else 0
        return BackendView(
            placement=running.placement.but(folder=places.folder),
            noun=backend.noun,
            accounting_delay=backend.accounting_delay,
            obstacle=obstacle,
            work_dir=places.work_dir,
            time_limit=plan.asked_time if plan else None,
            memory=plan.asked_memory if plan else None,
            cpus=plan.all_cpus if plan else None,
            footprint=plan.footprint if plan else None,
            given_name=plan.name if plan else None,
            most_time=units.seconds(limits.time_limit) - margin if limits.time_limit else None,
            most_memory=units.format_mebibytes(units.mebibytes(limits.memory) // nodes)
            if limits.memory
            else None,
            has_journal=bool(backend.journal),
            has_ledger=bool(backend.ledger),
            max_jobs=backend.spec.max_jobs,
            task_count=self.rows.count if self.rows else 0,
            rows=self.rows.digest if self.rows else None,
            parallelism=plan.numbering.parallelism if plan and plan.numbering else None,
            numbers=plan.numbering.digest if plan and plan.numbering else None,
            array_from_script=bool(plan and plan.array_from_script),
            packing=packing,
            record=places.record,
            secrets_version=plan.resolved.masks.version if plan else None,
            reads=plan.resolved.reads if plan else (),
            snapshot=self.snapshot,
            upstreams=plan.resolved.upstreams if plan else (),
        )


def may_submit(status: JobStatus) -> bool:
    """True if a job that is not over could have something to submit."""
    return not (status.live_attempt and status.native_id)
