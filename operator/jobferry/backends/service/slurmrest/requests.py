"""The bodies of requests to slurmrestd, for each API version."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from jobferry.api import units
from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import JobTraits
from jobferry.backends.scheduler.slurm import Slurm, steps
from jobferry.backends.service.slurmrest.replies import GATE
from jobferry.errors import Refusal
from jobferry.kube.client import Object
from jobferry.plan import fields as plan_fields
from jobferry.plan.model import Plan
from jobferry.plan.native import Option
from jobferry.transport.shell_source import load

REPORT = load(__package__, "report.sh")
_PATH = "/usr/local/bin:/usr/bin:/bin"
_SHORT = {
    "A": "account",
    "c": "cpus-per-task",
    "C": "constraint",
    "H": "hold",
    "L": "licenses",
    "n": "ntasks",
}
_SHORT |= {"N": "nodes", "p": "partition", "q": "qos", "t": "time"}


def _count(option: Option) -> int | None:
    return int(option.value) if re.fullmatch("[0-9]{1,9}", option.value) else None


def _amount(unit: float) -> Callable[[Option], int | None]:
    def read(option: Option) -> int | None:
        amount = option.option_spec.amount(option.value) if option.option_spec.amount else None
        return None if amount is None else math.ceil(amount / unit)

    return read


def _text(option: Option) -> str | None:
    return option.value or None


# The options of sbatch that have the same field in every version.
_FIELDS: dict[str, tuple[str, Callable[[Option], object]]] = {
    **{name: (name, _text) for name in ("account", "partition", "qos", "reservation", "licenses", "wckey")},
    "constraint": ("constraints", _text),
    "gres": ("gres", _text),
    "hold": ("hold", lambda option: None if option.value else True),
    "nice": ("nice", _count),
    "nodes": ("nodes", _count),
    "ntasks": ("tasks", _count),
    "ntasks-per-node": ("tasks_per_node", _count),
    "cpus-per-task": ("cpus_per_task", _count),
    "mem": ("memory_per_node", _amount(1)),
    "mem-per-cpu": ("memory_per_cpu", _amount(1)),
    "time": ("time_limit", _amount(60)),
}


class Traits(JobTraits):
    """What the job script must know of Slurm, when a job comes through slurmrestd."""

    capabilities = replace(
        Slurm.capabilities,
        honours=(plan_fields.BY_JOB_SCRIPT - {"outputs.result", "array.key"})
        | {"queue", "account", "nativeArgs"}
        | plan_fields.resources("gpu", "gpuModel", "disk", "nodes", "tasksPerNode"),
    )
    job_id, signal_tasks, node_env = Slurm.job_id, Slurm.signal_tasks, Slurm.node_env
    arrays = Slurm.arrays
    """Each task is a job of its own, but its script expects these variables."""
    version: str | None = None
    """Slurm's, once the site has been inspected."""

    def node_lines(self, plan: Plan, variables: Sequence[str]) -> list[str]:
        return steps.node_lines(plan, variables, self.version)


def native_fields(plan: Plan) -> Object:
    """Turn sbatch options into fields of a request. Raises `Refusal` for one that has no field."""
    fields: Object = {}
    for option in plan.options:
        word = option.words[0]
        name = word[2:].partition("=")[0] if word.startswith("--") else _SHORT.get(word[1], "")
        if name in ("no-requeue", "open-mode"):
            continue
        field, read = _FIELDS.get(name, ("", _text))
        if not field or (value := read(option)) is None:
            known = ", ".join(f"--{name}" for name in sorted(_FIELDS))
            message = (
                f"A backend of type slurmrest cannot honour {option}. It takes one plain value for {known}"
            )
            raise Refusal(message, Reason.UNSUPPORTED)
        fields[field] = value
    return fields


def submission(version: int, traits: Traits, plan: Plan, name: str, script: str) -> Object:
    """Build the body that submits a gated job, in the form of this API version."""
    resources, native = plan.resources, native_fields(plan)
    gpus = resources.gpu and ":".join(filter(None, ["gpu", resources.gpu_model, str(resources.gpu)]))
    gres = ",".join(filter(None, [gpus or "", native.pop("gres", "")]))
    per = "cpu" if traits.spec.memory_request == "PerCPU" else "node"
    wanted = {
        "partition": plan.queue,
        "account": plan.account,
        "time_limit": plan.time_limit and math.ceil(plan.time_limit / 60),
        "nodes": resources.nodes or (resources.tasks_per_node and "tasks" not in native and 1),
        "tasks_per_node": resources.tasks_per_node,
        "tasks": steps.task_count(plan),
        "cpus_per_task": plan.cpus,
        f"memory_per_{per}": traits.memory_to_request(plan),
        "temporary_disk_per_node": resources.disk and units.mebibytes(resources.disk),
    }
    job: Object = {field: value for field, value in wanted.items() if value} | native
    job |= {"name": name, "current_working_directory": "/", "standard_output": "/dev/null", **gate(version)}
    env = {"PATH": _PATH} | _layout_env(job)
    if version == 38:
        job |= {"environment": env, "no_requeue": True} | ({"gres": gres} if gres else {})
        return {"job": job, "script": script}
    job |= {"environment": [f"{name}={value}" for name, value in env.items()], "requeue": False}
    # Listings show this as the command, which a renamed job keeps. It crashes the slurmrestd of 22.05.
    if version >= 40:
        job["argv"] = [name]
    if nodes := job.pop("nodes", None):
        job |= {"minimum_nodes": nodes, "maximum_nodes": nodes}
    if gres:
        job["tres_per_node"] = ",".join(
            f"gres{':' if version == 39 else '/'}{one}" for one in gres.split(",")
        )
    for field in job.keys() & {"time_limit", "memory_per_node", "memory_per_cpu"}:
        job[field] = _wrapped(job[field])
    return {"job": job, "script": script} if version == 39 else {"job": job | {"script": script}}


def _layout_env(job: Object) -> dict[str, str]:
    """Build the variables from which srun learns the job's layout.

    sbatch sets them, and the node does not.
    """
    tasks = job.get("tasks") or job.get("nodes", 0) * job.get("tasks_per_node", 0)
    values = {
        "SLURM_CPUS_PER_TASK": job.get("cpus_per_task"),
        "SLURM_NTASKS_PER_NODE": job.get("tasks_per_node"),
        **dict.fromkeys(["SLURM_NTASKS", "SLURM_NPROCS"], tasks),
    }
    return {name: str(value) for name, value in values.items() if value}


def gate(version: int) -> Object:
    """Build the body that puts a job back behind its gate.

    Slurm changes the start time only of a job that is still pending.
    """
    return _begin(version, GATE)


def release(version: int) -> Object:
    """Build the body that lets a job start. Slurm takes a time in the past for the present."""
    return _begin(version, 1_000_000_000)


def _begin(version: int, time: int) -> Object:
    # v0.0.39 demands an environment even in an update, which then ignores it.
    if version == 39:
        return {"begin_time": time, "environment": [f"PATH={_PATH}"]}
    return {"begin_time": f"uts{time}" if version == 38 else _wrapped(time)}


def _wrapped(number: int) -> Object:
    return {"set": True, "infinite": False, "number": number}
