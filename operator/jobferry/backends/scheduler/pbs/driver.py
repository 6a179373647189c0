"""The command lines that are particular to PBS Pro and OpenPBS."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from shlex import join, quote
from typing import ClassVar

from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.driver import Arrays, Complaint, ListedJob, Replies, Steps
from jobferry.backends.scheduler.pbs import limits, states
from jobferry.backends.scheduler.pbs_family import options
from jobferry.backends.scheduler.pbs_family.driver import CAPABILITIES, USER, PbsFamily, cancellable, has_id
from jobferry.backends.scheduler.pbs_family.records import JOB_ID, element_id, number
from jobferry.lifecycle.evidence import Observation
from jobferry.plan import hazards, native
from jobferry.plan.model import Plan
from jobferry.plan.native import Count, Option, sets
from jobferry.transport.shell_source import fill, load

_split = options.splitter(
    {"-J": native.MAKES_ARRAY, "-R": native.NO_EFFECT},
    {
        **dict.fromkeys(["select", "nodes"], sets(*options.LAYOUT, "resources.memory", counts=Count.TASKS)),
        **dict.fromkeys(["min_walltime", "max_walltime"], sets("timeLimit")),
        "ngpus": sets("resources.gpu"),
    },
)
# PBS gives a script to a login shell, which dies at the first signal and takes the job's record with it.
_START = """-- /bin/sh -c 'exec /bin/sh "$PBS_O_WORKDIR/job.sh"'"""
_JOBS_PER_QSTAT = 2500
_LATEST = load(__package__, "latest.sh")

# Only in a request for one kind of chunk is the memory of a node a single number.
_CHUNK_MEMORY = re.compile(r"(select=(?:[^+]*:)?mem=)([^:+]+)([^+]*)")


def _split_options(words: Sequence[str]) -> list[Option]:
    """Parse qsub's words, and read the memory in a `select` that has one kind of chunk."""

    def with_amount(option: Option) -> Option:
        if not (chunk := _CHUNK_MEMORY.fullmatch(option.words[-1])):
            return option
        amount = options.MEMORY.amount and options.MEMORY.amount(chunk[2])
        return replace(option, option_spec=replace(option.option_spec, amount=lambda _: amount))

    return [with_amount(option) for option in _split(words)]


def _with_raised_memory(plan: Plan) -> Plan:
    """Move the memory that a retry has raised into the job's own `select`.

    Only after such a retry does a plan have both a select and a size.
    """
    for option in plan.options:
        if plan.memory_mb and (chunk := _CHUNK_MEMORY.fullmatch(option.words[-1])):
            raised = replace(option, words=("-l", f"{chunk[1]}{plan.memory_mb}mb{chunk[3]}"))
            return replace(
                plan,
                resources=plan.resources.but(memory=None),
                options=[raised if one is option else one for one in plan.options],
            )
    return plan


class Pbs(PbsFamily):
    """The driver for PBS Pro and OpenPBS."""

    type = "pbs"
    title = "PBS"
    capabilities = replace(
        CAPABILITIES,
        split_options=_split_options,
        hazards=(
            options.REQUEUES,
            options.TAKES_OWN_ID,
            hazards.acts_on_array(options.TAKES_ARRAY_ID, "PBS_ARRAY_ID"),
        ),
        placeholders={"^array_index^": "$PBS_ARRAY_INDEX"},
        file_names={"stdout": "$PBS_JOBID.OU", "stderr": "$PBS_JOBID.ER"},
    )
    arrays = Arrays(
        first=0,
        variable="PBS_ARRAY_INDEX",
        job_id="$PBS_JOBID",
        element_id=element_id,
        parent=("PBS_ARRAY_ID", "${PBS_ARRAY_ID:-$PBS_JOBID}"),
    )
    array_flag = "-J"
    # Without -w, -u turns -f into a table.
    list_jobs = f"qstat -f -w -t -u {USER}"
    first_release = (18,)
    prelude = f"{PbsFamily.prelude}\n{limits.FUNCTION}"
    list_nodes = "pbsnodes -a -v"
    node_env: ClassVar = {"JOBFERRY_CPUS": "${NCPUS:-1}", "PBS_O_WORKDIR": "$PWD"}

    def submit_command(self, plan: Plan, name: str) -> str:
        plan, output = _with_raised_memory(plan), "scheduler.$$.out"
        if plan.array_size:
            # PBS takes only arrays that it may rerun. The claim keeps a command from starting again.
            others = [option for option in plan.options if option.words[0] != "-r"]
            plan, output = replace(plan, options=[*others, Option(("-r", "y"))]), f"{output}-'^array_index^'"
        words = self.submit_options(plan, name)
        # An array that passes a limit is halved, so only a single job is ever too large for one.
        program = "qsub" if plan.array_size else f"jf_qsub {quote(limits.amounts(words))}"
        # -f keeps qsub from leaving a daemon behind. -o has no placeholder for the job's id.
        return f"{program} -f -o {output} {join(words)} {_START}"

    @classmethod
    def complaint(cls, said: str) -> Complaint | None:
        return Complaint.REJECTED if limits.is_passed_alone(said) else super().complaint(said)

    def resource_requests(self, plan: Plan) -> list[str]:
        resources, memory = plan.resources, self.memory_to_request(plan)
        per_cpu = self.spec.memory_request == "PerCPU"
        values = {
            "ncpus": (plan.cpus or resources.tasks_per_node)
            and not options.resource(plan, "ncpus")
            and plan.cpus_per_node,
            "mpiprocs": resources.tasks_per_node,
            "ompthreads": resources.tasks_per_node and (plan.cpus or 1),
            "mem": memory and not per_cpu and f"{memory}mb",
            "ngpus": resources.gpu,
        }
        chunk = [f"{name}={value}" for name, value in values.items() if value]
        nodes = resources.nodes or 1
        others = [f"pmem={memory}mb"] if memory and per_cpu else []
        if nodes > 1 and not options.resource(plan, "place"):
            others.append("place=scatter")
        # PBS refuses select beside these, and makes one chunk of them itself.
        loose = any(options.resource(plan, name) for name in ("ncpus", "mem", "vmem", "ngpus", "host"))
        if nodes == 1 and (not chunk or (loose and not resources.tasks_per_node)):
            return [*chunk, *others]
        return [":".join([f"select={nodes}", *chunk]), *others]

    def observation(self, native_id: str, values: Mapping[str, str]) -> Observation | None:
        return states.observation(native_id, values)

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        ids = [handle.native_id or "" for handle in missing if has_id(handle)]
        history = "qstat -x -f" if self.is_old else "qstat -x -f -w"
        steps = {
            f"qstat {start}": f"{history} {join(ids[start:][:_JOBS_PER_QSTAT])}"
            for start in range(0, len(ids), _JOBS_PER_QSTAT)
        }
        if any(not handle.native_id for handle in missing):
            steps["qstat latest"] = fill(_LATEST, job_id=JOB_ID.replace("?:", ""), qstat=history)
        return {**steps, **super().history_steps(missing)}

    def remembered(self, replies: Replies) -> list[ListedJob] | None:
        # qstat exits 0 where there is no history, and 153 if it has forgotten just one of the jobs.
        answers = [reply for name, reply in replies.items() if name.startswith("qstat")]
        if any("not configured to maintain job history" in reply.errors for reply in answers):
            return None
        # A last record that no empty line ends was cut off, which is no fault of the format.
        parts = (reply.out.replace("\r\n", "\n").rpartition("\n\n") for reply in answers)
        return [entry for whole, gap, _ in parts for entry in self.entries(whole + gap)]

    def cancel_command(self, ids: Sequence[str]) -> str:
        # A list can crash OpenPBS's server if it holds an id that has just gone: the server frees the request
        # after the last job that it knows, and then reads on.
        jobs = cancellable(ids)
        loop = f'for jf_job in {join(jobs)}; do qdel "$jf_job" || jf_failed=$?; done'
        return f"jf_failed=0; {loop}; exit $jf_failed" if jobs else ":"

    def node_cpus(self, values: Mapping[str, str]) -> tuple[int | None, int]:
        used = number(values.get("resources_assigned.ncpus"))
        return number(values.get("resources_available.ncpus")), used or 0
