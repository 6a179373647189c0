"""Builds what goes to the site for an allocation, and for a batch of packed tasks."""

from collections.abc import Sequence
from dataclasses import replace
from shlex import join

from jobferry.api import indexes
from jobferry.backends import attempt_files
from jobferry.backends.contract import Launch
from jobferry.backends.scheduler.driver import Driver
from jobferry.jobscript import attempt_index, job_files
from jobferry.jobscript.job_files import Setting
from jobferry.jobscript.journal import Entry
from jobferry.jobscript.layout import AttemptFolder
from jobferry.jobscript.pack import files
from jobferry.jobscript.submission import Submission
from jobferry.plan import packing
from jobferry.plan.model import Plan
from jobferry.plan.script import unix_lines


def allocation_files(
    driver: Driver, task: Plan, group: Sequence[Launch], folder: AttemptFolder, hints: str
) -> tuple[Plan, Setting, dict[str, str | bytes]]:
    """Build the plan, the setting and the files of allocations: a job script whose command is the worker."""
    handle = group[0].handle
    plan = packing.allocation(task, handle.slots)
    setting = attempt_files.setting_for(driver, plan, group, folder)
    setting = replace(setting, tasks={}, folder_per_task=False)
    worker = files.worker(task, handle.slots, handle.pack, folder, hints=hints, plain_id=driver.job_id)
    own = {files.WORKER: worker, "command": files.worker_command(setting, unix_lines(driver.spec.prologue))}
    return plan, setting, attempt_files.files(driver, plan, setting, folder, hints) | own


def batch_submission(
    driver: Driver, launch: Launch, folder: AttemptFolder, entry: Entry | None
) -> Submission:
    """Build the step that writes a batch's files, and puts it in the queue of its allocations."""
    plan, handle = launch.plan, launch.handle
    setting = attempt_files.setting_for(driver, plan, [launch], folder)
    # An array with a key can grow while its allocations run.
    env = attempt_files.range_env(driver, plan) | {"JOBFERRY_CPUS": str(plan.cpus_per_node)} | plan.own_env()
    env = {name: value for name, value in env.items() if name not in plan.env or name in plan.own_env()}
    argv = plan.argv(f"{folder.path}/{job_files.USER_SCRIPT}")
    queued = f"{files.queue_folder(folder, handle.pack)}/{indexes.first(handle.tasks):07}.{folder.token}"
    return Submission(
        folder=folder,
        number=handle.submission,
        files={
            job_files.JOB_SCRIPT: files.launcher(plan, setting, argv, env),
            "tasks": files.task_list(setting),
            **attempt_files.companions(driver, plan, setting, folder),
        },
        command=join(["jf_publish", queued]),
        work_dir=None if plan.working_dir else setting.work_dir,
        uploads=[one.upload for one in plan.job.spec.inputs if one.upload],
        entry=entry,
        listing=attempt_index.listing(folder.job, plan, folder.token.task(0), handle.tasks),
    )
