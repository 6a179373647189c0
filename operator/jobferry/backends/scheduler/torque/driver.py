"""The command lines that are particular to Torque."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from shlex import join
from typing import ClassVar

from jobferry.backends.scheduler.driver import Arrays
from jobferry.backends.scheduler.pbs_family import options
from jobferry.backends.scheduler.pbs_family.driver import CAPABILITIES, USER, PbsFamily, cancellable
from jobferry.backends.scheduler.pbs_family.records import element_id, number
from jobferry.backends.scheduler.torque import states
from jobferry.lifecycle.evidence import Observation
from jobferry.plan import hazards, native
from jobferry.plan.model import Plan
from jobferry.plan.native import Count, sets

_split_options = options.splitter(
    {
        "-t": native.MAKES_ARRAY,
        "-i": native.NO_EFFECT,
        **dict.fromkeys(["-d", "-w"], native.FOLDER),
        "-D": native.SETS_FOLDER,
        **dict.fromkeys(["-P", "-J"], native.MOVES_JOB),
        "-x": native.BLOCKS,
        "-F": native.forbidden("jobferry's job script would get them; use spec.args"),
        "-L": sets(*options.LAYOUT, "resources.memory"),
    },
    {
        **dict.fromkeys(["nodes", "procs"], sets(*options.LAYOUT, counts=Count.TASKS)),
        "gpus": sets("resources.gpu"),
    },
    flags=("-E", "-n", "-x"),
)

# Torque has no variable for an array's id, so scripts cut it out of the task's own.
_ACTS_ON_ARRAY = hazards.Hazard(
    options.TAKES_ARRAY_ID,
    "the scheduler may have the array in several parts, and $PBS_JOBID leads to one of them. Use"
    " spec.dependsOn to wait for the array, and spec.array.maxFailed to stop it",
    r"@PBS_JOBID@[%/]{1,2}\\?\[",
    hazards.When.IN_ARRAY,
)
_EXPANDED = ("PBS_JOBID", "PBS_JOBNAME", "PBS_ARRAYID", "PBS_O_WORKDIR", "HOME", "USER")
_PLACEHOLDERS = {form: f"${name}" for name in _EXPANDED for form in (f"${name}", f"${{{name}}}")}


class Torque(PbsFamily):
    """The driver for Torque."""

    type = "torque"
    title = "Torque"
    capabilities = replace(
        CAPABILITIES,
        split_options=_split_options,
        hazards=(options.REQUEUES, _ACTS_ON_ARRAY, options.TAKES_OWN_ID),
        placeholders=_PLACEHOLDERS,
    )
    arrays = Arrays(
        first=0, variable="PBS_ARRAYID", job_id="$PBS_JOBID", element_id=element_id, element_name="{}-{}"
    )
    array_flag = "-t"
    list_jobs = f"qstat -f -t -u {USER}"
    first_release = (4, 2, 3)
    list_nodes = "pbsnodes -a"
    node_env: ClassVar = {"JOBFERRY_CPUS": "${PBS_NUM_PPN:-1}", "PBS_O_WORKDIR": "$PWD"}

    def submit_command(self, plan: Plan, name: str) -> str:
        # The node expands the variable, and the server adds -INDEX for an array's element.
        start = ["qsub", "-S", "/bin/sh", "-o", "scheduler.$PBS_JOBID.out"]
        return join([*start, *self.submit_options(plan, name), "job.sh"])

    def resource_requests(self, plan: Plan) -> list[str]:
        resources, requests = plan.resources, []
        nodes, per_node = resources.nodes or 1, plan.cpus_per_node
        if layout := options.resource(plan, "nodes"):
            nodes, cpus = options.size(layout)
            per_node = max(1, cpus // nodes)
        elif resources.nodes or resources.tasks_per_node or plan.cpus or resources.gpu:
            gpus = f":gpus={resources.gpu}" if resources.gpu else ""
            requests.append(f"nodes={nodes}:ppn={per_node}{gpus}")
        if plan.memory_mb and self.spec.memory_request == "PerCPU":
            requests.append(f"pmem={math.ceil(plan.memory_mb / per_node)}mb")
        elif memory := self.memory_to_request(plan):
            # mem is for the whole job.
            requests.append(f"mem={memory * nodes}mb")
        return requests

    def observation(self, native_id: str, values: Mapping[str, str]) -> Observation:
        return states.observation(native_id, values)

    def cancel_command(self, ids: Sequence[str]) -> str:
        jobs = cancellable(ids)
        return join(["qdel", *jobs]) if jobs else ":"

    def node_cpus(self, values: Mapping[str, str]) -> tuple[int | None, int]:
        # Such as 0-3,6/17.server,4/18.server.
        slots = re.findall(r"(?:^|,) ?([0-9]{1,6})(?:-([0-9]{1,6}))?(?=[,/])", values.get("jobs", ""))
        return number(values.get("np")), sum(int(last or first) - int(first) + 1 for first, last in slots)
