"""The files of one submission to a batch system."""

from collections.abc import Sequence
from shlex import quote

from jobferry.backends.contract import Launch
from jobferry.backends.scheduler.driver import JobTraits
from jobferry.jobscript import apptainer, job_files, streams, transfers
from jobferry.jobscript.job_files import Setting
from jobferry.jobscript.layout import AttemptFolder
from jobferry.plan.model import Plan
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
    first = folder.token.position
    array_env = driver.arrays.own_env if driver.arrays and folder.token.is_task else {}
    return Setting(
        work_dir=plan.working_dir or folder.job.work_dir(plan.job.status.run or 1),
        env=_range_env(driver, plan) | plan.env | plan.own_env(),
        computed_env={**_UNKNOWN_SIZE, **driver.node_env, **array_env},
        tasks={} if first is None else {n: _task_env(driver, task) for n, task in enumerate(group, first)},
        folder_per_task=folder.token.is_task and not plan.working_dir,
        streams=streams.shell_words(plan, driver.capabilities),
        replaced=streams.replaced(plan, driver.capabilities),
        has_inputs=bool(plan.resolved.sources or apptainer.pull_lines(plan, folder, driver.spec.apptainer)),
        container=apptainer.words(plan, folder, driver.spec.apptainer),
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
            rerunnable=any(option.option_spec.reruns for option in plan.options),
            alarm=plan.alarm(driver.signal_tasks),
            outputs=spec.stage_on if plan.job.spec.outputs else "",
        ),
        "command": setting.command(
            plan.argv(f"{folder.path}/{job_files.USER_SCRIPT}"), unix_lines(spec.prologue)
        ),
        **({"epilogue": setting.epilogue(unix_lines(spec.epilogue))} if spec.epilogue else {}),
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
        f"jf_ledger={quote(ledger)}",
        *setting.finding_work_dir(),
        *(
            setting.by_position(lambda own: transfers.assignments(plan, own))
            or [transfers.assignments(plan, {})]
        ),
        transfers.functions(plan, _LAYOUT, apptainer.pull_lines(plan, folder, driver.spec.apptainer)),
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


def _task_env(driver: JobTraits, launch: Launch) -> dict[str, str]:
    """Return one task's variables.

    The scheduler's own index counts over the whole array, however it was split.
    """
    arrays, index = driver.arrays, launch.handle.index or 0
    if not arrays:
        return launch.plan.task_env(index)
    first, step = launch.plan.numbering or (arrays.first, 1)
    return {arrays.variable: str(first + index * step), **launch.plan.task_env(index)}


def _range_env(driver: JobTraits, plan: Plan) -> dict[str, str]:
    """Return the scheduler's variables for the range of the whole array.

    A script may work out its share of the work from them.
    """
    arrays, array = driver.arrays, plan.job.spec.array
    if not (arrays and array):
        return {}
    first, step = plan.numbering or (arrays.first, 1)
    # The run's own total, since under `updatePolicy: Ignore` the spec may have changed since it began.
    begun = plan.job.status.array
    count = begun.total if begun else array.count or len(plan.resolved.rows)
    bounds = dict(zip(arrays.range_variables, (first, first + (count - 1) * step, step), strict=False))
    return {name: str(value) for name, value in {**bounds, arrays.count_variable: count}.items() if name}
