"""The files of one submission to a batch system."""

from collections.abc import Sequence
from shlex import quote

from jobferry.api import indexes
from jobferry.backends.contract import Launch
from jobferry.backends.scheduler.driver import JobTraits
from jobferry.jobscript import apptainer, attempt_index, container, job_files, streams, transfers
from jobferry.jobscript.job_files import Setting
from jobferry.jobscript.layout import AttemptFolder
from jobferry.plan.model import Plan
from jobferry.plan.native import allow_reruns
from jobferry.plan.numbering import Numbering
from jobferry.plan.script import unix_lines

_UNKNOWN_SIZE = {"JOBFERRY_CPUS": "1", "JOBFERRY_MEMORY_MB": "0"}
_LAYOUT = transfers.Layout(
    content='"$jf_files"/input.{}'.format,
    keys='"$jf_files"/credentials.{}.'.format,
    usual_mode="u=rw,go=,+r",
    secret_mode="600",
)


def setting_for(driver: JobTraits, plan: Plan, group: Sequence[Launch], folder: AttemptFolder) -> Setting:
    """Work out the folder, variables and streams of the launches that share one submission."""
    first, packed = folder.token.position, group[0].handle.tasks
    is_array = bool(packed) or folder.token.is_task
    run, arrays = plan.job.status.run or 1, driver.arrays if is_array else None
    names = dict.fromkeys(driver.capabilities.name_variables, _name(plan))
    members = indexes.members(packed) if packed else (task.handle.index or 0 for task in group)
    tasks = (
        {n: _task_env(driver, plan, index) for n, index in enumerate(members, first or 0)} if is_array else {}
    )
    own = [*plan.env, *(name for task in tasks.values() for name in task)]
    array_id = [attempt_index.array_id(folder.job, run, *arrays.parent)] if arrays and arrays.parent else []
    return Setting(
        work_dir=plan.working_dir or folder.job.work_dir(run),
        subfolder=plan.taken_over.get("subfolder", ""),
        env=names | range_env(driver, plan) | plan.env | plan.own_env(),
        computed_env={**_UNKNOWN_SIZE, **driver.node_env},
        scheduler_lines=[*array_id, *driver.node_lines(plan, own)],
        tasks=tasks,
        folder_per_task=is_array and plan.folder_per_task,
        streams=streams.shell_words(plan, driver.capabilities),
        file_names=streams.file_names(plan, driver.capabilities),
        replaced=streams.replaced(plan, driver.capabilities),
        has_inputs=bool(plan.resolved.sources or apptainer.pull_lines(plan, folder, driver.spec.apptainer)),
        container=apptainer.words(plan, folder, driver.spec.apptainer),
        container_lines=container.lines(plan.job.spec.container),
        only_inside=plan.env.keys() if plan.job.spec.container else (),
    )


def files(
    driver: JobTraits, plan: Plan, setting: Setting, folder: AttemptFolder, hints: str
) -> dict[str, str | bytes]:
    """Build the files of a submission, by name: the job script and all that it reads."""
    spec, arrays = driver.spec, driver.arrays if plan.array_size else None
    position = folder.token.position_text
    return {
        job_files.JOB_SCRIPT: job_files.job_script(
            folder,
            hints=hints,
            job_id=arrays.job_id if arrays else driver.job_id,
            plain_id=driver.job_id,
            position=f"$((${{{arrays.variable}:?}} + {int(position) - arrays.first}))"
            if arrays
            else position,
            hidden_exit_codes=driver.hidden_exit_codes,
            stop_signals=driver.stop_signals,
            ends_strays=driver.waits_for_strays,
            prefers_bash=bool(spec.prologue or spec.epilogue),
            rerunnable=allow_reruns(plan.options),
            lacks_submit_folder=plan.lacks_submit_folder,
            alarm=plan.alarm(driver.signal_tasks),
            outputs=spec.stage_on if plan.job.spec.outputs else "",
        ),
        "command": setting.command(
            plan.argv(f"{folder.path}/{job_files.USER_SCRIPT}"), unix_lines(spec.prologue)
        ),
        **({"epilogue": setting.epilogue(unix_lines(spec.epilogue))} if spec.epilogue else {}),
        **companions(driver, plan, setting, folder),
    }


def companions(
    driver: JobTraits, plan: Plan, setting: Setting, folder: AttemptFolder
) -> dict[str, str | bytes]:
    """Build the files with the user's script, the values to mask, and the staging."""
    return {
        **({job_files.USER_SCRIPT: plan.script.text} if plan.script else {}),
        **({job_files.MASKS: "\n".join(masks)} if (masks := plan.resolved.masks.texts) else {}),
        **(_staging(driver, plan, setting, folder) if setting.has_inputs or plan.job.spec.outputs else {}),
    }


def _staging(
    driver: JobTraits, plan: Plan, setting: Setting, folder: AttemptFolder
) -> dict[str, str | bytes]:
    """Build the script that moves inputs and outputs, and the files of content and keys that it reads."""
    resolved = plan.resolved
    ledger = folder.job.ledger(plan.job.status.run or 1) if plan.shares_folder and plan.may_share_urls else ""
    lines = [
        transfers.SITE_START,
        transfers.LIBRARY,
        *([transfers.UPLOADS] if any(one.upload for one in plan.job.spec.inputs) else []),
        f"jf_ledger={quote(ledger)}",
        *setting.finding_work_dir(),
        *(
            setting.by_position(lambda own: transfers.assignments(plan, own))
            or [transfers.assignments(plan, {})]
        ),
        transfers.functions(
            plan, _LAYOUT, apptainer.pull_lines(plan, folder, driver.spec.apptainer), folder.job
        ),
        'jf_stage "jf_$1"\n',
    ]
    return {
        job_files.STAGING: "\n".join(lines),
        **{f"input.{n}": one.content for n, one in enumerate(resolved.sources) if one.content is not None},
        **{
            f"credentials.{n}.{key}": value
            for n, keys in enumerate(resolved.credentials.values())
            for key, value in keys.items()
        },
    }


def _task_env(driver: JobTraits, plan: Plan, index: int) -> dict[str, str]:
    """Return one task's variables.

    The scheduler's own index counts over the whole array, however it was split.
    """
    if not (arrays := driver.arrays):
        return plan.task_env(index)
    number = plan.numbering.numbers[index] if plan.numbering else arrays.first + index
    name = arrays.element_name and arrays.element_name.format(_name(plan), number)
    names = dict.fromkeys(driver.capabilities.name_variables if name else (), name)
    return {arrays.variable: str(number), **names, **plan.task_env(index)}


def _name(plan: Plan) -> str:
    """Return the name that the job sees, whatever the scheduler calls it."""
    return plan.name or plan.job.metadata.name


def range_env(driver: JobTraits, plan: Plan) -> dict[str, str]:
    """Return the scheduler's variables for the range of the whole array.

    A script may work out its share of the work from them.
    """
    arrays, array = driver.arrays, plan.job.spec.array
    if not (arrays and array):
        return {}
    # The run's own total, since under `updatePolicy: Ignore` the spec may have changed since it began.
    begun = plan.job.status.array
    count = begun.total if begun else array.count or len(plan.resolved.rows)
    numbering = plan.numbering or Numbering(range(arrays.first, arrays.first + count))
    last = (arrays.keeps_end and numbering.end) or numbering.numbers[-1]
    values = numbering.numbers[0], last, numbering.step
    bounds = dict(zip(arrays.range_variables, values, strict=False))
    return {name: str(value) for name, value in {**bounds, arrays.count_variable: count}.items() if name}
