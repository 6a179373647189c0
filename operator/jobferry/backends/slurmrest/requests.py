"""The bodies of requests to slurmrestd, for each API version."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from jobferry.api import units
from jobferry.api.status import Reason
from jobferry.backends.driver import JobTraits
from jobferry.backends.native import Option
from jobferry.backends.plan import Plan
from jobferry.backends.slurm import Slurm
from jobferry.backends.slurmrest.replies import GATE
from jobferry.errors import Refusal
from jobferry.kube import Object

# What reads the comment splits its lines at a bar. A controller that is down gets a minute to return.
REPORT = """command -v scontrol || return
jf_comment=$(printf %s "$1" | cut -c 1-400 | tr '|\\n' '/|') jf_until=$(($(date +%s) + 60))
until scontrol update jobid="$jf_id" comment="$jf_comment"; do
    [ "$(date +%s)" -lt $jf_until ] && sleep 3 || return
done"""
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
        amount = option.meaning.amount(option.value) if option.meaning.amount else None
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
    abilities = replace(Slurm.abilities, unsupported=frozenset({"pod", "outputs.result"}))
    job_id, signal_tasks, node_env = Slurm.job_id, Slurm.signal_tasks, Slurm.node_env


def native_fields(plan: Plan) -> Object:
    """Raises `Refusal`."""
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
        "cpus_per_task": plan.cpus,
        f"memory_per_{per}": traits.memory_to_request(plan),
        "temporary_disk_per_node": resources.disk and units.mebibytes(resources.disk),
    }
    job: Object = {field: value for field, value in wanted.items() if value} | native
    job |= {"name": name, "current_working_directory": "/", "standard_output": "/dev/null", **gate(version)}
    # It is sbatch that sets this, and not the node.
    env = {"PATH": _PATH} | (
        {"SLURM_CPUS_PER_TASK": str(job["cpus_per_task"])} if "cpus_per_task" in job else {}
    )
    if version == 38:
        job |= {"environment": env, "no_requeue": True} | ({"gres": gres} if gres else {})
        return {"job": job, "script": script}
    job |= {"environment": [f"{name}={value}" for name, value in env.items()], "requeue": False}
    if nodes := job.pop("nodes", None):
        job |= {"minimum_nodes": nodes, "maximum_nodes": nodes}
    if gres:
        job["tres_per_node"] = ",".join(
            f"gres{':' if version == 39 else '/'}{one}" for one in gres.split(",")
        )
    for field in job.keys() & {"time_limit", "memory_per_node", "memory_per_cpu"}:
        job[field] = _wrapped(job[field])
    return {"job": job, "script": script} if version == 39 else {"job": job | {"script": script}}


def gate(version: int) -> Object:
    """Slurm changes the start time only of a job that is still pending."""
    return _begin(version, GATE)


def release(version: int) -> Object:
    """Slurm takes a time in the past for the present."""
    return _begin(version, 1_000_000_000)


def _begin(version: int, time: int) -> Object:
    # v0.0.39 demands an environment even in an update, which then ignores it.
    if version == 39:
        return {"begin_time": time, "environment": [f"PATH={_PATH}"]}
    return {"begin_time": f"uts{time}" if version == 38 else _wrapped(time)}


def _wrapped(number: int) -> Object:
    return {"set": True, "infinite": False, "number": number}
