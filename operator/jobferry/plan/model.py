"""What is to be submitted."""

import math
import re
import signal
from dataclasses import dataclass, field, replace

from jobferry.api import names, units
from jobferry.api.attempt import Attempt, Footprint
from jobferry.api.job import BatchJob, Resources
from jobferry.lifecycle.decision import Packing
from jobferry.plan import expansion
from jobferry.plan.native import Count, Option
from jobferry.plan.numbering import Numbering
from jobferry.plan.resolved import ResolvedReferences
from jobferry.plan.script import Script

# A shell or our launcher refuses, resets or acts on these, so `env` sets them.
SHELL_VARIABLE = re.compile(
    "_|jf_.*|BASH.*|COMP_.*|DIRSTACK|EPOCH.*|E?UID|FUNCNAME|GROUPS|HISTCMD|IFS|LINENO|MAILCHECK|OLDPWD"
    "|OPT(ARG|ERR|IND)|PIPESTATUS|PPID|PS[0-4]|S?RANDOM|SECONDS|SHELLOPTS|SHLVL"
)
APPTAINER_VARIABLE = re.compile("E?UID|GID|IFS|OPTIND")
"""Apptainer passes none of these on, so `env` sets them inside the image."""


@dataclass(frozen=True)
class Alarm:
    """A warning of the time limit."""

    after: int
    signal: str
    target: str
    remote: str = ""
    """A shell line that signals the tasks which the scheduler has started."""

    def values(self) -> dict[str, str]:
        values = vars(self) | {"number": signal.Signals[f"SIG{self.signal}"].value}
        return {f"warn_{name}": str(value) for name, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a backend needs to submit a job, after defaults, directives and references are merged in."""

    job: BatchJob
    script: Script | None
    env: dict[str, str] = field(repr=False)
    resources: Resources
    time_limit: float | None
    """In seconds."""
    queue: str | None
    account: str | None
    options: list[Option]
    notices: list[str] = field(default_factory=list)
    """What was left out, for an Event."""
    appends: bool = False
    """Its options ask that output files be added to."""
    taken_over: dict[str, str] = field(default_factory=dict)
    """The values of the options that jobferry carries out itself, by field."""
    name: str | None = None
    """The name that an option gives to the job."""
    has_directives: bool = False
    """The script was written for this scheduler's submit command, and so gets only what that would give."""
    numbering: Numbering | None = None
    """The numbers that the script's directive gives to the array's tasks."""
    array_from_script: bool = False
    """That directive alone makes the job an array. `job.spec.array` is then filled in from it."""
    lacks_submit_folder: bool = False
    """The script may need the folder that it used to be submitted from, and is given a new one."""
    resolved: ResolvedReferences = field(default_factory=ResolvedReferences)
    shares_folder: bool = True
    """As in the backend's capabilities."""
    takes_fractions: bool = False
    """The backend gives a job a part of a CPU, if it asks for that."""
    may_share_urls: bool = False
    """Only the names of their files keep the outputs of an array's tasks apart."""
    attempt: int = 1
    array_size: int = 0
    """Of the scheduler's own array, where one submission carries several tasks."""
    packing: Packing | None = None
    """Set if its tasks run inside allocations. Its resources and time limit are still those of one task."""

    @property
    def working_dir(self) -> str | None:
        return self.job.spec.working_dir or self.taken_over.get("workingDir")

    @property
    def folder_per_task(self) -> bool:
        """True if each task of the array has a working folder of its own. A script's tasks share one."""
        return not (self.working_dir or self.array_from_script)

    @property
    def asked_memory(self) -> str | None:
        """The memory per node that a field or a native option asks for."""
        if self.resources.memory:
            return str(self.resources.memory)
        amount = self._native_amount("resources.memory")
        return units.format_mebibytes(math.ceil(amount)) if amount else None

    @property
    def asked_time(self) -> float | None:
        return self.time_limit or self._native_amount("timeLimit")

    def _native_amount(self, name: str) -> float | None:
        amounts = [
            (option_spec.amount(option.value) or 0) * (self.cpus_per_node if option_spec.per_cpu else 1)
            for option in self.options
            if (option_spec := option.option_spec).amount and name in option_spec.fields
        ]
        return max(amounts, default=0) or None

    def for_attempt(self, attempt: Attempt) -> "Plan":
        """Return the plan for one attempt, with the memory and time that retries have raised."""
        plan, raised = replace(self, attempt=attempt.number), set()
        if attempt.memory and attempt.memory != self.asked_memory:
            plan = replace(plan, resources=plan.resources.but(memory=attempt.memory))
            raised.add(("resources.memory",))
        if attempt.time_limit and attempt.time_limit != self.asked_time:
            plan = replace(plan, time_limit=attempt.time_limit)
            raised.add(("timeLimit",))
        return replace(plan, options=[one for one in plan.options if one.option_spec.fields not in raised])

    def alarm(self, remote: str = "") -> Alarm | None:
        warning, limit = self.job.spec.time_limit_warning, self.asked_time
        if not (warning and limit):
            return None
        return Alarm(
            max(1, math.floor(limit - units.seconds(warning.before))), warning.signal, warning.target, remote
        )

    def task_env(self, index: int) -> dict[str, str]:
        row, column = rows[index] if (rows := self.resolved.rows) else {}, self.job.key_column
        key = {"JOBFERRY_KEY": row[column]} if column and column in row else {}
        return {**row, **key, "JOBFERRY_INDEX": str(index)}

    @property
    def cpus(self) -> int | None:
        """The CPUs per task, rounded up."""
        return math.ceil(units.amount(self.resources.cpu)) if self.resources.cpu else None

    @property
    def cpus_per_node(self) -> int:
        nodes = self.resources.nodes or self.native_count(Count.NODES)
        # Without a number of nodes, the scheduler may put as few as one task on each.
        spread = max(1, self.native_count(Count.TASKS) // nodes) if nodes else 1
        tasks = self.resources.tasks_per_node or self.native_count(Count.TASKS_PER_NODE) or spread
        return (self.cpus or self.native_count(Count.CPUS_PER_TASK) or 1) * tasks

    @property
    def all_cpus(self) -> int:
        """The CPUs on all nodes together."""
        each = self.cpus or self.native_count(Count.CPUS_PER_TASK) or 1
        nodes = self.resources.nodes or self.native_count(Count.NODES) or 1
        return max(self.cpus_per_node * nodes, each * self.native_count(Count.TASKS))

    @property
    def footprint(self) -> Footprint | None:
        """What it asks for besides `all_cpus` and `asked_memory`, if anything."""
        resources, nodes = self.resources, self.resources.nodes or self.native_count(Count.NODES) or 1
        share = float(units.amount(resources.cpu)) / self.cpus if resources.cpu and self.cpus else 1
        found = Footprint(
            nodes=nodes if nodes > 1 else None,
            gpus=(resources.gpu or 0) * nodes or None,
            cpu_share=share if share < 1 and self.takes_fractions else None,
        )
        return found if found.nodes or found.gpus or found.cpu_share else None

    @property
    def parallel(self) -> bool:
        """True if the job takes more than one CPU."""
        slots = self.packing.slots if self.packing else 1
        return max(slots, self.cpus_per_node, self.resources.nodes or 1, *map(self.native_count, Count)) > 1

    def native_count(self, what: Count) -> int:
        """Return the count that the native options give, or the lower end of their range, or 0."""
        values = [option.value for option in self.options if option.option_spec.counts is what]
        number = re.match("[0-9]{1,9}", values[-1]) if values else None
        return int(number[0]) if number else 0

    @property
    def memory_mb(self) -> int | None:
        """The memory per node, in MiB."""
        return units.mebibytes(self.resources.memory) if self.resources.memory else None

    @property
    def native_words(self) -> list[str]:
        return [word for option in self.options for word in option.words]

    def argv(self, script_path: str) -> list[str]:
        spec = self.job.spec
        words = [*spec.command, *spec.args]
        if spec.container and spec.container.expand_variables:
            words = expansion.arguments(words, self.env, self.resolved.secrets)
        return [*([*self.script.interpreter, script_path] if self.script else []), *words]

    @property
    def scheduled_time(self) -> str | None:
        """The tick of a job that a CronBatchJob has made."""
        text = self.job.metadata.annotations.get(names.SCHEDULED_ANNOTATION, "")
        return text if re.fullmatch("[-+:.0-9TZ]{1,40}", text) else None

    def own_env(self) -> dict[str, str]:
        """The JOBFERRY_ variables whose values are known before the job starts."""
        values = {
            "JOBFERRY_NAME": self.job.metadata.name,
            "JOBFERRY_ATTEMPT": self.attempt,
            "JOBFERRY_CPUS": self.cpus,
            "JOBFERRY_MEMORY_MB": self.memory_mb,
            "JOBFERRY_SCHEDULED_TIME": self.scheduled_time,
        }
        return {name: str(value) for name, value in values.items() if value}
