"""Builds the worker of an allocation, and the files of a batch of packed tasks."""

from collections.abc import Mapping, Sequence
from shlex import quote

from jobferry.jobscript import job_files
from jobferry.jobscript.job_files import Setting, shell_path
from jobferry.jobscript.layout import AttemptFolder, task_folder
from jobferry.plan.model import Plan
from jobferry.transport.shell_source import load

WORKER = "worker"
# A worker says that it has news at most this often, in seconds, for each of its array's allocations.
_PACE, _SLOWEST_PACE = 2, 30
_CPU_VARIABLES = (
    *("SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "NSLOTS"),
    *("NCPUS", "PBS_NP", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC", "LSB_MAX_NUM_PROCESSORS", "OMP_NUM_THREADS"),
    *("OMP_THREAD_LIMIT", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS", "GOMAXPROCS"),
    *("JULIA_NUM_THREADS", "TF_NUM_THREADS", "PYTHON_CPU_COUNT"),
)
_MEMORY_VARIABLES = ("JOBFERRY_MEMORY_MB", "SLURM_MEM_PER_NODE")
_FOLDER_VARIABLES = ("TMPDIR", "TMP", "TEMP", "SLURM_TMPDIR", "_CONDOR_SCRATCH_DIR", "PBS_JOBFS")
# Slurm would signal the steps of every task, and srun passes a signal on to its own.
_TELL_SRUN = 'jf_handlers="$jf_handlers $jf_sruns"'
# An allocation asks for its memory as a total.
_MEMORY_PER_CPU = (
    '[ -z "$SLURM_MEM_PER_NODE" ] ||'
    " { export SLURM_MEM_PER_CPU=$((SLURM_MEM_PER_NODE / jf_cpus)); unset SLURM_MEM_PER_NODE; }"
)
_BODY = "\n".join(
    [
        job_files.REFRESH,
        job_files.ENTERING,
        job_files.WARN,
        *(load(__package__, name) for name in ("sealing.sh", "srun.sh", "worker.sh", "slot.sh")),
        '"$@"\n',
    ]
)


def queue_folder(folder: AttemptFolder, queue: str) -> str:
    return f"{folder.job.path}/queue-{queue}"


def worker(task: Plan, slots: int, queue: str, folder: AttemptFolder, *, hints: str, plain_id: str) -> str:
    """Build the worker. `task` is the plan of a task, but for the allocation's memory and time limit."""
    alarm, allocations = task.alarm(_TELL_SRUN), task.packing.allocations if task.packing else 1
    values = {
        "token": folder.token.batch,
        "job": folder.job.path,
        "queue": queue_folder(folder, queue),
        "hints": hints,
        "pace": min(_PACE * allocations, _SLOWEST_PACE),
        "slots": slots,
        "span": int(task.asked_time or 0),
        "cpus": task.cpus_per_node,
        "gpus": task.resources.gpu or 0,
        "cpu_variables": " ".join(name for name in _CPU_VARIABLES if name not in task.env),
        "memory_variables": " ".join(name for name in _MEMORY_VARIABLES if name not in task.env),
        "folder_variables": " ".join(name for name in _FOLDER_VARIABLES if name not in task.env),
        "stop_signals": "HUP INT QUIT TERM XCPU USR1 USR2",
        **(alarm.values() if alarm else {}),
    }
    return f'{_assignments(values)}jf_plain_id="{plain_id}"\n{_BODY}'


def worker_command(setting: Setting, prologue: str) -> str:
    """Build an allocation's file `command`. A bash that has the login's functions hands them to the tasks."""
    arguments = 'jf_work_off "${jf_errors%/*}" "$jf_position" "$jf_born"'
    start = f'exec "${{BASH:-/bin/sh}}" "$jf_files/{WORKER}" {arguments}'
    return f"read -r jf_born _ </proc/uptime\n{setting.preamble(prologue)}{start}\n"


def launcher(plan: Plan, setting: Setting, argv: Sequence[str], env: Mapping[str, str]) -> str:
    """Build a batch's job.sh. `env` has the variables that its tasks do not share with their allocation."""
    state, alarm = plan.job.status.array, plan.alarm()
    values = {
        "count": len(setting.tasks),
        "limit": max(1, round(plan.asked_time)) if plan.asked_time else 0,
        "warning": alarm.after if alarm else 0,
        "inputs": "1" if setting.has_inputs else "",
        "outputs": "1" if plan.job.spec.outputs else "",
        "has_results": "1" if any(one.result for one in plan.job.spec.outputs) else "",
        "may_retry": "1" if plan.job.spec.retry else "",
        "is_last": "" if state and (state.untried or state.cohorts) else "1",
    }
    # The others hold for the whole allocation.
    folders = {
        name: text for name, text in setting.computed_env.items() if text == "$PWD" and name not in plan.env
    }
    lines = [
        f"jf_run_folder={shell_path(setting.work_dir)}",
        "jf_launch() {",
        *(f'export {name}="{text}"' for name, text in folders.items()),
        *([_MEMORY_PER_CPU] if any(one.option_spec.per_cpu for one in plan.options) else []),
        *setting.exports(env),
        setting.launch(argv) + "}",
    ]
    return _assignments(values) + "\n".join([*lines, ""])


def task_list(setting: Setting) -> str:
    """Build the file `tasks`, which has a line for each task as slot.sh reads it."""
    lines = (
        f"{task_folder(own) if setting.folder_per_task else ''}/{setting.own_line(own)}"
        for own in setting.tasks.values()
    )
    return "".join(line.replace("\n", "'\"$jf_nl\"'") + "\n" for line in lines)


def _assignments(values: Mapping[str, object]) -> str:
    return "".join(f"jf_{name}={quote(str(value))}\n" for name, value in values.items())
