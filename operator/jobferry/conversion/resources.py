"""Turns each scheduler's requests for resources into fields, where its driver makes the same request again.

A request whose meaning depends on the site, or to which the driver would add, has no reading here.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from jobferry.api import units
from jobferry.plan import native
from jobferry.plan.native import Count, Option

_NUMBER = "[1-9][0-9]{0,5}"
_COUNTED = {Count.CPUS_PER_TASK: "cpu", Count.NODES: "nodes", Count.TASKS_PER_NODE: "tasksPerNode"}


@dataclass(frozen=True)
class Reading:
    """Some options, and the fields that mean the same, by their path under spec."""

    options: Sequence[Option]
    fields: dict[str, str | int]


def _resources(*options: Option, **values: str | int | None) -> Reading:
    """Make a reading of these options as fields of spec.resources. Empty values are left out."""
    return Reading(options, {f"resources.{name}": value for name, value in values.items() if value})


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(_NUMBER, text) else None


def _size(text: str, unit: str) -> str | None:
    """Convert a size to a quantity.

    None unless it is a whole number of MiB, since a driver would round it.
    """
    read = native.memory(unit).amount
    amount = read(text) if read else None
    return units.format_mebibytes(int(amount)) if amount and amount.is_integer() else None


def _listed(options: Sequence[Option]) -> dict[str, Option]:
    """Return the -l options by the name of the resource that each asks for."""
    return {one.words[1].partition("=")[0]: one for one in options if one.words[0] == "-l"}


def _slurm(options: Sequence[Option]) -> Iterator[Reading]:
    generic = [one for one in options if one.words[0].startswith("--gres=")]
    spreads = any(one.option_spec.counts in (Count.NODES, Count.TASKS) for one in options)
    for option in options:
        option_spec, value = option.option_spec, option.value
        # Where nothing says how many nodes, the driver would ask for one.
        if option_spec.counts in _COUNTED and (spreads or option_spec.counts is not Count.TASKS_PER_NODE):
            yield _resources(option, **{_COUNTED[option_spec.counts]: _number(value)})
        elif option_spec.fields == ("resources.memory",) and option_spec.amount and not option_spec.per_cpu:
            yield _resources(option, memory=_size(value, "M"))
        elif option_spec.fields == ("resources.disk",):
            yield _resources(option, disk=_size(value, "M"))
        # sbatch heeds only the last --gres, where the driver would merge them.
        # --gpus-per-node stays as it is, since it also sets a variable.
        elif generic in ([], [option]) and (
            gpus := re.fullmatch(rf"--gres=gpu:(?:(\w[\w.-]{{0,99}}):)?({_NUMBER})", option.words[0])
        ):
            yield _resources(option, gpu=int(gpus[2]), gpuModel=gpus[1])


def _sge(options: Sequence[Option]) -> Iterator[Reading]:
    parallel = [one for one in options if one.words[0] == "-pe"]
    for option in parallel:
        if option.words[1] == "smp" and option.value != "1":
            yield _resources(option, cpu=_number(option.value))
    # Whether a request is multiplied by the slots is the site's choice.
    listed = {} if parallel else _listed(options)
    # With a small letter, a size counts in thousands.
    if (memory := listed.get("h_vmem")) and memory.value == memory.value.upper():
        yield _resources(memory, memory=_size(memory.value, "B"))
    if gpu := listed.get("gpu"):
        yield _resources(gpu, gpu=_number(gpu.value))


def _lsf(options: Sequence[Option]) -> Iterator[Reading]:
    spans = [one for one in options if one.words[-1].startswith("span[")]
    for option in options:
        if option.words[0] == "-gpu":
            yield _resources(option, gpu=_number(option.value.removeprefix("num=")))
        elif option.words[0] == "-n" and (slots := _number(option.value)):
            match [(span.option_spec.counts, _number(span.value)) for span in spans]:
                case [] if slots == 1:
                    yield _resources(option, cpu=1)
                case [(Count.NODES, 1)]:
                    yield _resources(option, *spans, cpu=slots)
                case [(Count.TASKS_PER_NODE, int(each))] if slots % each == 0:
                    yield _resources(option, *spans, nodes=slots // each, tasksPerNode=each)


def _pbs(options: Sequence[Option]) -> Iterator[Reading]:
    listed = _listed(options)
    # A plus joins chunks of different kinds.
    if not (select := listed.get("select")) or "+" in select.words[1]:
        return
    count, *pairs = select.words[1].removeprefix("select=").split(":")
    chunk = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    numbers = {name: _number(chunk[name]) or 0 for name in chunk.keys() - {"mem"}}
    nodes, memory, cpus = _number(count), _size(chunk.get("mem", ""), "B"), numbers.get("ncpus")
    known = numbers.keys() <= {"ncpus", "mpiprocs", "ompthreads", "ngpus"} and all(numbers.values())
    # The driver spreads chunks over nodes unless the job says where they go.
    placed = nodes == 1 or (nodes and "place" in listed)
    if not (cpus and known and placed) or ("mem" in chunk and not memory):
        return
    tasks, threads = numbers.get("mpiprocs"), numbers.get("ompthreads", cpus)
    if (tasks or 1) * threads == cpus:
        gpus = numbers.get("ngpus")
        yield _resources(select, nodes=nodes, tasksPerNode=tasks, cpu=threads, memory=memory, gpu=gpus)


def _torque(options: Sequence[Option]) -> Iterator[Reading]:
    listed = _listed(options)
    if not (layout := listed.get("nodes")):
        return
    if parts := re.fullmatch(rf"nodes=({_NUMBER}):ppn=({_NUMBER})(?::gpus=({_NUMBER}))?", layout.words[1]):
        nodes, each, gpus = (int(part or 0) for part in parts.groups())
        yield _resources(layout, nodes=nodes, **{"cpu" if nodes == 1 else "tasksPerNode": each}, gpu=gpus)
        # mem is for the whole job, and the field for a node.
        if nodes == 1 and (memory := listed.get("mem")):
            yield _resources(memory, memory=_size(memory.value, "B"))


READERS: dict[str, Callable[[Sequence[Option]], Iterator[Reading]]] = {
    "slurm": _slurm,
    "sge": _sge,
    "lsf": _lsf,
    "pbs": _pbs,
    "torque": _torque,
}
