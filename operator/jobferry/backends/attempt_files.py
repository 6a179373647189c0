"""The files of one submission to a batch system."""

from collections.abc import Sequence

from jobferry.backends import apptainer, streams, transfers
from jobferry.backends.contract import Launch
from jobferry.backends.driver import JobTraits
from jobferry.backends.plan import Plan
from jobferry.backends.script import unix_lines
from jobferry.remote import job_files
from jobferry.remote.job_files import Setting
from jobferry.remote.layout import AttemptFolder

_UNKNOWN_SIZE = {"JOBFERRY_CPUS": "1", "JOBFERRY_MEMORY_MB": "0"}
_LAYOUT = transfers.Layout(
    content='"$jf_files"/input.{}'.format,
    keys='"$jf_files"/credentials.{}.'.format,
    usual_mode="u=rw,go=,+r",
    secret_mode="600",
)
_STAGING_START = """\
jf_files=${0%/*} jf_position=$2
[ ! -f "$jf_files/login-env" ] || . "$jf_files/login-env"
jf_fail() { printf 'error %s\\nstaged\\n' "$2"; exit 1; }
"""


def setting_for(driver: JobTraits, plan: Plan, group: Sequence[Launch], folder: AttemptFolder) -> Setting:
    position = folder.token.partition(".")[2]
    return Setting(
        work_dir=plan.working_dir or folder.job.work_dir(plan.job.status.run or 1),
        env=_range_env(driver, plan) | plan.env | plan.own_env(),
        computed_env={**_UNKNOWN_SIZE, **driver.node_env},
        tasks={int(position) + n: _task_env(driver, task) for n, task in enumerate(group) if position},
        folder_per_task=bool(position and not plan.working_dir),
        streams=streams.shell_words(plan, driver.abilities),
        replaced=streams.replaced(plan, driver.abilities),
        has_inputs=bool(plan.material.sources or apptainer.pull_lines(plan, folder, driver.spec.apptainer)),
        container=apptainer.words(plan, folder, driver.spec.apptainer),
    )


def files(
    driver: JobTraits, plan: Plan, setting: Setting, folder: AttemptFolder, hints: str
) -> dict[str, str | bytes]:
    spec, arrays = driver.spec, driver.arrays if plan.array_size else None
    position = folder.token.partition(".")[2]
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
            rerunnable=any(option.meaning.reruns for option in plan.options),
            alarm=plan.alarm(driver.signal_tasks),
            outputs=spec.stage_on if plan.job.spec.outputs else "",
        ),
        "command": setting.command(
            plan.argv(f"{folder.path}/{job_files.USER_SCRIPT}"), unix_lines(spec.prologue)
        ),
        **({"epilogue": setting.epilogue(unix_lines(spec.epilogue))} if spec.epilogue else {}),
        **({job_files.USER_SCRIPT: plan.script.text} if plan.script else {}),
        **({job_files.MASKS: "\n".join(plan.material.masks)} if plan.material.masks else {}),
        **(_staging(driver, plan, setting, folder) if setting.has_inputs or plan.job.spec.outputs else {}),
    }


def _staging(
    driver: JobTraits, plan: Plan, setting: Setting, folder: AttemptFolder
) -> dict[str, str | bytes]:
    material = plan.material
    lines = [
        _STAGING_START + transfers.LIBRARY,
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
        **{f"input.{n}": one.content for n, one in enumerate(material.sources) if one.content is not None},
        **{
            f"credentials.{n}.{key}": value
            for n, keys in enumerate(material.credentials.values())
            for key, value in keys.items()
        },
    }


def _task_env(driver: JobTraits, launch: Launch) -> dict[str, str]:
    """The scheduler's variable numbers the whole array, however it was split."""
    arrays, index = driver.arrays, launch.index or 0
    if not arrays:
        return launch.plan.task_env(index)
    first, step = launch.plan.numbering or (arrays.first, 1)
    return {arrays.variable: str(first + index * step), **launch.plan.task_env(index)}


def _range_env(driver: JobTraits, plan: Plan) -> dict[str, str]:
    """Of the whole array too, since a script may work out its share from them."""
    arrays, array = driver.arrays, plan.job.spec.array
    if not (arrays and array):
        return {}
    first, step = plan.numbering or (arrays.first, 1)
    count = array.count or len(plan.material.rows)
    bounds = dict(zip(arrays.range_variables, (first, first + (count - 1) * step, step), strict=False))
    return {name: str(value) for name, value in {**bounds, arrays.count_variable: count}.items() if name}
