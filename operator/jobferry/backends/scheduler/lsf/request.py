"""Turns a plan into bsub's options."""

import math

from jobferry.api import units
from jobferry.backends.scheduler.lsf.flavour import Flavour, decimal
from jobferry.backends.scheduler.lsf.options import one_requirement
from jobferry.plan.model import Plan
from jobferry.plan.native import Count


def bsub_options(plan: Plan, flavour: Flavour, memory_request: str) -> list[str]:
    """Build the words that ask this flavour of LSF for the plan's resources, queue and options."""
    resources = plan.resources
    nodes = resources.nodes or 1
    own_slots = (plan.cpus or 1) * (resources.tasks_per_node or 1)
    slots = plan.native_count(Count.TASKS_PER_NODE) or plan.cpus_per_node
    memory = None if memory_request == "None" else plan.memory_mb
    per_cpu = memory_request == "PerCPU"
    # Where the site multiplies a reservation by the slots, it is divided by them first.
    shares = slots if flavour.reserves_per_slot else 1

    requirements = [option.words[1] for option in plan.options if option.words[0] == "-R"]
    if own_slots * nodes > 1 and not any("span[" in text for text in requirements):
        requirements.append(f"span[ptile={own_slots}]" if nodes > 1 else "span[hosts=1]")
    if memory:
        requirements.append(
            f"rusage[mem={flavour.reservation(math.ceil(memory / (slots if per_cpu else shares)))}]"
        )
    if resources.disk:
        disk = math.ceil(units.mebibytes(resources.disk) / shares)
        requirements.append(f"rusage[tmp={flavour.reservation(disk)}]")
    gpus = None
    if resources.gpu and flavour.modern:
        gpus = f"num={resources.gpu}" + (f":gmodel={resources.gpu_model}" if resources.gpu_model else "")
    elif resources.gpu:
        requirements.append(f"rusage[ngpus_shared={decimal(resources.gpu / shares)}]")
        requirements += [f"select[gpu_model0=='{resources.gpu_model}']"] if resources.gpu_model else []
    if requirements and not flavour.commercial:
        requirements = [one_requirement(requirements)]

    values = [
        ("-q", plan.queue),
        ("-P", plan.account),
        ("-W", plan.time_limit and math.ceil(plan.time_limit / 60)),
        ("-n", own_slots * nodes if plan.cpus or own_slots * nodes > 1 else None),
        # A limit on the job counts the memory of all its hosts.
        ("-M", memory and flavour.limit(math.ceil(memory / slots) if per_cpu else memory * nodes)),
        ("-gpu", gpus),
        *(("-R", text) for text in requirements),
    ]
    reruns = any(option.option_spec.reruns or option.words == ("-rn",) for option in plan.options)
    return [
        *(["-rn"] if flavour.commercial and not reruns else []),
        *(word for flag, value in values if value for word in (flag, str(value))),
        *(word for option in plan.options if option.words[0] != "-R" for word in option.words),
    ]
