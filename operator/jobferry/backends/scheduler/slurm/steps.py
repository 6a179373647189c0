"""What srun needs in order to start the tasks that a job has asked for, with the job's variables."""

import re
from collections.abc import Sequence

from jobferry.plan.model import Plan
from jobferry.plan.native import Count
from jobferry.transport.shell_source import fill, load

_EXPORTS = load(__package__, "exports.sh")
_OWN = ("NAME", "ATTEMPT", "CPUS", "MEMORY_MB", "SCRATCH", "NODE_CACHE")
# Leaves room below the 128 KiB that a variable holds.
_LONGEST_LIST = 100_000


def _goes_by_fields(plan: Plan) -> bool:
    """True if `resources.cpu` asks for CPUs per task, and the job is no script for sbatch.

    Such a script must get what sbatch would give it, and nothing more.
    """
    return bool(plan.cpus) and not plan.has_directives


def task_count(plan: Plan) -> int | None:
    """Return the tasks to ask for where nothing says how many. srun would otherwise fill a whole node."""
    counted = plan.resources.tasks_per_node or any(
        option.option_spec.counts in (Count.NODES, Count.TASKS, Count.TASKS_PER_NODE)
        or re.match("--(ntasks-per|gpus-per-task)", option.words[0])
        for option in plan.options
    )
    return (plan.resources.nodes or 1) if _goes_by_fields(plan) and not counted else None


def node_lines(plan: Plan, variables: Sequence[str], version: str | None) -> list[str]:
    """Build the lines that let steps have the job's variables and its CPUs per task."""
    names = ",".join(dict.fromkeys([*(f"JOBFERRY_{name}" for name in _OWN), *plan.own_env(), *variables]))
    lines = [fill(_EXPORTS, names=names if len(names) < _LONGEST_LIST else "ALL")]
    # Only in these releases does srun not inherit --cpus-per-task.
    if _goes_by_fields(plan) and (version or "22.05").startswith(("22.05", "23.02")):
        lines.append(f"export SRUN_CPUS_PER_TASK={plan.cpus}")
    return lines
