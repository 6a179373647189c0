"""Compares a plan with the limits of a site's queues, to say what a job that cannot start should change."""

import re
from collections.abc import Callable, Iterator, Sequence

from jobferry.api import units
from jobferry.api.backend import QueueLimits
from jobferry.plan.model import Plan
from jobferry.plan.native import Count

_QUEUES_NAMED = 5


def advice(plan: Plan, queues: Sequence[QueueLimits]) -> str:
    """Name each limit that the plan passes, and the queues that would take it. Empty if it passes none."""
    natively = [one.value for one in plan.options if one.option_spec.fields == ("queue",)]
    asked = (plan.queue or "".join(natively[-1:])).partition("@")[0]
    own = (
        [one for one in queues if one.name in asked.split(",")] if asked else [q for q in queues if q.default]
    )
    fitting = [one.name for one in queues if not (one.closed or any(_excesses(plan, one)))][:_QUEUES_NAMED]
    # Some schedulers take a pattern, or a list with blanks.
    if not re.fullmatch(r"[\w.,-]*", asked):
        return ""
    if asked and not own:
        return f"The site shows no queue {asked}." + (
            f" These fit the job: {', '.join(fitting)}" if fitting else ""
        )
    # Without a default queue, the scheduler tries them all.
    candidates = own or queues
    if not all(any(_excesses(plan, one)) for one in candidates):
        return ""
    queue = min(candidates, key=lambda one: len([*_excesses(plan, one)]))
    limits, changes = zip(*_excesses(plan, queue), strict=True)
    other = f", or set spec.queue to {' or '.join(fitting)}" if fitting else ""
    lower = " and ".join(dict.fromkeys(changes))
    return f"Queue {queue.name} allows {'; and '.join(limits)}. Lower {lower}{other}"


def _excesses(plan: Plan, queue: QueueLimits) -> Iterator[tuple[str, str]]:
    """Yield each limit that is passed, with what sets the value."""
    memory, gpus = plan.asked_memory, plan.resources.gpu
    nodes = plan.resources.nodes or plan.native_count(Count.NODES)
    checks: list[tuple[float | None, float | None, Callable[[float], str], str, str]] = [
        (plan.asked_time, _of(units.seconds, queue.time_limit), units.format_duration, "", "timeLimit"),
        (nodes, queue.nodes, str, " nodes", "resources.nodes"),
        (plan.cpus_per_node, queue.cpus_per_node, str, " CPUs on a node", "resources.cpu"),
        (
            _of(units.mebibytes, memory),
            _of(units.mebibytes, queue.memory_per_node),
            lambda amount: units.format_mebibytes(int(amount)),
            " of memory on a node",
            "resources.memory",
        ),
        (gpus, queue.gpus_per_node, str, " GPUs on a node", "resources.gpu"),
    ]
    passed = [one for one in checks if one[0] and one[1] is not None and one[0] > one[1]]
    if not passed and queue.cpus and plan.all_cpus > queue.cpus:
        passed.append((plan.all_cpus, queue.cpus, str, " CPUs in all", "resources.cpu"))
    for asked, limit, shown, what, field in passed:
        option = next((one for one in plan.options if field in one.option_spec.fields), None)
        text = (
            f"{f'at most {shown(limit)}' if limit else 'no'}{what}, and the job asks for {shown(asked or 0)}"
        )
        yield text, str(option) if option else f"spec.{field}"


def _of(convert: Callable[[str], float], text: str | None) -> float | None:
    return convert(text) if text else None
