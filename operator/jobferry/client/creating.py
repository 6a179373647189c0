"""Creates jobs, after it has sent the folder that they start in."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from jobferry import clock
from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.client import logs, manifests, project, uploading
from jobferry.client.errors import JobferryError
from jobferry.client.log_sources import Wanted, to_console
from jobferry.client.manifests import Command, Folder, RunOptions
from jobferry.client.session import Session, parsed
from jobferry.client.waiting import until_over
from jobferry.errors import Refusal
from jobferry.kube.client import JOBS, SCHEDULES, ApiError, Object
from jobferry.schedules import jobs
from jobferry.schedules.ticks import Ticks


async def upload(session: Session, folder: Folder, backend: str | None) -> str:
    """Send a folder to a backend, and return its digest."""
    found = await asyncio.to_thread(project.read, Path(folder), session.reporter)
    await uploading.upload(session, found, backend)
    return found.digest


async def create(session: Session, manifest: Object, *, dry_run: bool = False) -> BatchJob:
    return parsed(await session.create(JOBS, manifest, dry_run=dry_run))


async def for_command(session: Session, command: Command, options: RunOptions, *, send: bool) -> Object:
    """Build the job for a command. With `send`, its folder is uploaded."""
    if not (folder := options.get("upload")):
        return manifests.for_command(command, options, None, session.reporter)
    found = await asyncio.to_thread(project.read, Path(folder), session.reporter)
    manifest = manifests.for_command(command, options, found.digest, session.reporter)
    if send:
        await _send_for(session, manifest, found)
    return manifest


async def for_script(
    session: Session,
    file: Folder,
    args: Sequence[str],
    backend: str | None,
    name: str | None,
    folder: Folder | None,
) -> Object:
    """Build the job for a batch script, and upload the folder that it is submitted from."""
    from jobferry.conversion.scripts import NEEDS_FOLDER

    text = manifests.contents(file)
    converted, notes = manifests.converted(text, str(file), backend, None)
    spec = converted["spec"] | ({"args": list(args)} if args else {})
    if "script" not in spec:
        raise JobferryError(f"{file} is a manifest, and no batch script; see `jobferry convert`")
    if folder and manifests.names_its_folder(text.decode()):
        notes, folder = [*notes, "the script names its own working folder, so nothing is uploaded"], None
    for note in notes:
        if not (folder and note == NEEDS_FOLDER):
            session.reporter.say(f"note: {note}")
    manifest = manifests.job_of(spec, name, converted["metadata"]["name"])
    if folder:
        found = await asyncio.to_thread(project.read, Path(folder), session.reporter)
        spec["inputs"] = [{"path": ".", "upload": found.digest}]
        await _send_for(session, manifest, found)
    return manifest


async def for_schedule(session: Session, schedule: str, name: str | None) -> Object:
    """Build a job from a CronBatchJob's template. Its scheduled time is now."""
    if not (body := await session.api.get(SCHEDULES.path(session.namespace, schedule))):
        raise JobferryError(f"There is no {names.SCHEDULE} {schedule} in namespace {session.namespace}")
    try:
        zone = Ticks.of("@daily", body["spec"].get("timeZone")).zone
    except Refusal as refusal:
        raise JobferryError(str(refusal)) from refusal
    manifest = jobs.from_template(body, clock.now().astimezone(zone))
    manifest["metadata"] |= {"name": name} if name else {"generateName": f"{schedule}-now-"}
    return manifest


async def _send_for(session: Session, manifest: Object, found: project.Project) -> None:
    # A mistake in the job should show before a long upload.
    await session.create(JOBS, manifest, dry_run=True)
    await uploading.upload(session, found, manifest["spec"].get("backend"))


async def attach(session: Session, name: str) -> BatchJob:
    """Show a job's output if possible, or an array's progress, and return the job once it has ended."""
    job = await session.job(name)
    try:
        if not job.spec.array:
            await logs.logs(session, name, Wanted(follow=True, from_start=True), to_console)
    except logs.NoLogs:
        if why := logs.elsewhere(await session.again(job)):
            session.reporter.say(why)
    except (JobferryError, ApiError) as error:
        # The job runs all the same, and a script depends on its exit code.
        session.reporter.say(f"The job's output cannot be shown: {error}")
    return await until_over(session, await session.again(job))
