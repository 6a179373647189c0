"""Holds a plan to its backend's limits."""

from collections.abc import Iterable
from decimal import Decimal

from jobferry.api import units
from jobferry.api.backend import Limits
from jobferry.api.job import Resources
from jobferry.errors import Refusal
from jobferry.plan.native import Count, Option

_SHAPE = ("resources.nodes",)
# The fields that decide the value which each limit applies to.
_DECIDED_BY = {
    "cpu": ("resources.cpu", "resources.tasksPerNode", *_SHAPE),
    "memory": ("resources.memory", *_SHAPE),
    "gpu": ("resources.gpu", *_SHAPE),
    "timeLimit": ("timeLimit",),
    "queues": ("queue",),
    "accounts": ("account",),
}


def check_options(options: Iterable[Option], limits: Limits) -> None:
    """Refuse a native option that sets what a limit governs.

    jobferry does not read its value, so it would get round the limit.
    """
    in_force = [name for name, value in limits.to_json().items() if value != []]
    for option in options:
        fields = {*option.option_spec.fields}
        if option.option_spec.counts is Count.TASKS:
            fields |= {"resources.tasksPerNode", *_SHAPE}
        for name in in_force:
            if field := next((field for field in _DECIDED_BY[name] if field in fields), None):
                raise Refusal(f"The backend has limits.{name}, so use spec.{field} in place of {option}")


def check_values(
    resources: Resources, time_limit: float | None, queue: str | None, account: str | None, limits: Limits
) -> None:
    """Refuse a size, time limit, queue or account that the backend's limits do not allow."""
    nodes = resources.nodes or 1
    cpus = units.amount(resources.cpu or 1) * (resources.tasks_per_node or 1) * nodes
    memory = units.mebibytes(resources.memory or 0) * nodes
    gpus = (resources.gpu or 0) * nodes
    if limits.cpu is not None and cpus > units.amount(limits.cpu):
        raise _past("cpu", f"{_plain(cpus)} CPUs", _plain(units.amount(limits.cpu)))
    if limits.memory is not None and memory > units.mebibytes(limits.memory):
        raise _past("memory", f"{units.format_mebibytes(memory)} of memory", limits.memory)
    if limits.gpu is not None and gpus > limits.gpu:
        raise _past("gpu", f"{gpus} GPUs", limits.gpu)
    if limits.time_limit and time_limit and time_limit > units.seconds(limits.time_limit):
        raise _past("timeLimit", units.format_duration(time_limit), limits.time_limit)
    for name, value, allowed in (("queue", queue, limits.queues), ("account", account, limits.accounts)):
        if allowed and value not in allowed:
            asked = f"{name} {value}" if value else f"the site's default {name}"
            raise _past(f"{name}s", asked, ", ".join(allowed))


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"


def _past(name: str, asked: str, allowed: object) -> Refusal:
    return Refusal(f"The job asks for {asked}, but the backend's limits.{name} allows only {allowed}")
