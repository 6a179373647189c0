"""Works out the allocations of a packed array from the plan of one of its tasks."""

from dataclasses import replace

from jobferry.api import units
from jobferry.api.backend import BackendSpec
from jobferry.api.job import Resources
from jobferry.api.status import Reason
from jobferry.errors import Refusal
from jobferry.lifecycle.decision import PACK_MARGIN, Packing
from jobferry.plan import limits
from jobferry.plan.model import Plan
from jobferry.plan.native import Count, Option

_USUAL_TIME = 3600


def with_packing(plan: Plan, backend: BackendSpec) -> Plan:
    """Apply `spec.array.pack`, if the job has it. Raises `Refusal`."""
    array = plan.job.spec.array
    if not (array and array.pack):
        return plan
    _check_task(plan, backend)
    pack, own = array.pack, plan.asked_time or 0
    seconds = max(_USUAL_TIME, 2 * own)
    if pack.time_limit:
        seconds = units.seconds(pack.time_limit)
    elif backend.limits.time_limit:
        seconds = min(seconds, units.seconds(backend.limits.time_limit))
    if seconds < own + PACK_MARGIN:
        raise Refusal(
            f"An allocation of {units.format_duration(seconds)} is too short. spec.array.pack.timeLimit must"
            f" be at least {units.format_duration(own + PACK_MARGIN)}, a minute more than a task's timeLimit"
        )
    slots = min(pack.slots, array.parallelism or pack.slots)
    count = min(pack.allocations, array.parallelism // slots if array.parallelism else pack.allocations)
    plan = replace(plan, packing=Packing(count, slots, seconds))
    whole = allocation(with_totals(plan), slots)
    try:
        limits.check_values(
            whole.resources, whole.time_limit, None, None, backend.limits.but(queues=[], accounts=[])
        )
    except Refusal as refusal:
        raise Refusal(f"{refusal}. That is for one allocation, so lower spec.array.pack") from refusal
    return plan


def with_totals(plan: Plan) -> Plan:
    """Return a task's plan with the memory and the time of an allocation, before any retry."""
    assert plan.packing
    memory = plan.asked_memory
    total = units.format_mebibytes(units.mebibytes(memory) * plan.packing.slots) if memory else None
    return replace(plan, resources=plan.resources.but(memory=total), time_limit=plan.packing.time_limit)


def allocation(plan: Plan, slots: int) -> Plan:
    """Return the plan of an allocation, from one whose memory and time are already the allocation's.

    It keeps the job's variables and image, and leaves the command, the streams and the files to the tasks.
    """
    own, spec = plan.resources, plan.job.spec
    resources = Resources(
        cpu=plan.cpus_per_node * slots,
        memory=plan.asked_memory,
        gpu_model=own.gpu_model,
        disk=own.disk and units.format_mebibytes(units.mebibytes(own.disk) * slots),
    ).but(gpu=own.gpu and own.gpu * slots)
    spec = spec.but(command=["worker"], args=[], inputs=[], outputs=[], time_limit_warning=None)
    return replace(
        plan,
        job=plan.job.but(spec=spec),
        script=None,
        resources=resources,
        time_limit=plan.asked_time,
        # The operator replaces an allocation itself.
        options=[one for one in plan.options if not (_sizes(one) or one.option_spec.reruns)],
        resolved=replace(plan.resolved, sources=(), credentials={}),
        has_directives=False,
        lacks_submit_folder=False,
        packing=None,
    )


def _sizes(option: Option) -> bool:
    """True if the option says how large or how long the job is."""
    fields = option.option_spec.fields
    return bool(option.option_spec.counts) or any(
        one.startswith(("resources.", "timeLimit")) for one in fields
    )


def _check_task(plan: Plan, backend: BackendSpec) -> None:
    """Refuse what a task cannot have inside an allocation."""
    counts = (plan.native_count(what) for what in (Count.NODES, Count.TASKS, Count.TASKS_PER_NODE))
    if max(plan.resources.nodes or 1, plan.resources.tasks_per_node or 1, *counts) > 1:
        raise Refusal(
            "spec.array.pack is for tasks of one process on one node; ask for CPUs with resources.cpu"
        )
    for option in filter(_sizes, plan.options):
        meaning = option.option_spec
        is_count = meaning.counts and option.value.isdecimal()
        if not (is_count or (meaning.amount and meaning.amount(option.value))):
            field = meaning.fields[0] if meaning.fields else "resources"
            raise Refusal(f"spec.array.pack cannot multiply {option} by its slots; give that in spec.{field}")
    if warning := next((one for one in plan.options if one.option_spec.warns), None):
        raise Refusal(
            f"With spec.array.pack, {warning} would go by the allocation's time; use spec.timeLimitWarning"
        )
    urls = [*(one.input.url for one in plan.resolved.sources), *(one.url for one in plan.job.spec.outputs)]
    if backend.stage_on == "Login" and any(urls):
        raise Refusal(
            "Packed tasks move their own files, so they cannot have a url on a backend with stageOn: Login",
            Reason.UNSUPPORTED,
        )
