"""`jobferry cancel` and `jobferry rerun`. They only patch the spec, so Git can do the same."""

from datetime import UTC, datetime

from jobferry.api import names
from jobferry.api.status import Phase, Reason
from jobferry.cli.console import CliError, Format, say, show
from jobferry.cli.session import Session, is_over
from jobferry.kube.client import Object
from jobferry.lifecycle import reruns


def report(body: Object, what: str, output: Format | None) -> None:
    """Print the job in the chosen format, or else its name and what happened, as kubectl does."""
    if output:
        show(body, output)
    else:
        print(f"{names.JOB.lower()}.{names.GROUP}/{body['metadata']['name']} {what}")


async def cancel(session: Session, name: str, output: Format | None) -> None:
    """Set spec.cancel, unless the job has finished for good."""
    # On a finished job the field would do nothing but hold up the next edit.
    job = await session.job(name)
    # One whose dependency failed would start once that is mended.
    if is_over(job) and job.status.reason != Reason.DEPENDENCY_FAILED:
        return report(await session.body(name), "has already finished", output)
    return report(await session.patch(name, {"cancel": True}), "cancelled", output)


async def rerun(session: Session, name: str, output: Format | None, *, failed: bool) -> None:
    """Change spec.runId, or with `failed` spec.retryId, and clear spec.cancel."""
    job = await session.job(name)
    if failed:
        if not is_over(job):
            raise CliError(f"BatchJob {name} has not finished; --failed applies once it has")
        if job.status.phase is Phase.SUCCEEDED:
            return report(await session.body(name), "has nothing that failed", output)
        if job.status.reason == Reason.DEPENDENCY_FAILED:
            say(f"note: it fails again unless you rerun the job that it needs. {job.status.message}")
        if job.status.reason == Reason.STAGING_FAILED:
            say("note: the command runs again, even where only its upload failed")
    field, current = ("retryId", job.spec.retry_id) if failed else ("runId", job.spec.run_id)
    spec = {field: reruns.next_id(current, datetime.now(UTC)), "cancel": None}
    return report(await session.patch(name, spec), "runs again", output)
