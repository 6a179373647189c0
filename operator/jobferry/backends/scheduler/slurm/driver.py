"""Slurm's command lines and parsers."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from shlex import join, quote
from typing import ClassVar

from jobferry.api import units
from jobferry.api.backend import BackendSpec, QueueLimits
from jobferry.backends.contract import Handle, Report
from jobferry.backends.scheduler.driver import (
    Accounted,
    Arrays,
    Complaint,
    Cpus,
    Driver,
    ListedJob,
    Listing,
    Replies,
    Steps,
    name_of,
    seconds_back,
    unreadable,
)
from jobferry.backends.scheduler.slurm import partitions, rows, steps, usage
from jobferry.backends.scheduler.slurm.options import HAZARDS, PLACEHOLDERS, split_options
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Stage
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.plan.native import Count
from jobferry.transport.shell_source import load

# Without the variable, sacct cuts a long list of an array's elements short.
_SACCT = f"SLURM_BITSTR_LEN=0 sacct -X -n -p -o {rows.SACCT_FIELDS}"
# One argument holds 128 KiB.
_JOBS_PER_SACCT, _NAMES_PER_SACCT = 2500, 1000
_USAGE_SECONDS = 10
_LISTABLE_NAME = re.compile(r"[\w.+-]{1,125}", re.ASCII)


class Slurm(Driver):
    """The driver for Slurm's commands."""

    title = "Slurm"
    capabilities = Capabilities(
        honours=fields.WITH_LOGIN
        | {"queue", "account", "nativeArgs"}
        | fields.resources("gpu", "gpuModel", "disk", "nodes", "tasksPerNode"),
        directive="#SBATCH",
        split_options=split_options,
        hazards=HAZARDS,
        name_variables=("SLURM_JOB_NAME",),
        submit_variable="SLURM_SUBMIT_DIR",
        placeholders=PLACEHOLDERS,
        appending=frozenset({"--open-mode=append"}),
        joins_streams=True,
    )
    job_id = "$SLURM_JOB_ID"
    arrays = Arrays(
        first=0,
        variable="SLURM_ARRAY_TASK_ID",
        job_id="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID",
        element_id="{}_{}".format,
        range_variables=("SLURM_ARRAY_TASK_MIN", "SLURM_ARRAY_TASK_MAX", "SLURM_ARRAY_TASK_STEP"),
        count_variable="SLURM_ARRAY_TASK_COUNT",
        parent=("SLURM_ARRAY_JOB_ID", PLACEHOLDERS["%A"]),
    )
    signal_tasks = 'scancel --signal="$jf_warn_signal" "$jf_id"'
    queued_state = "PENDING"
    running_state = "RUNNING"
    lists_folders = True
    # A profile's variables could make sbatch wait or submit an array, or filter a listing.
    submit_prelude = (
        "unset SBATCH_WAIT SBATCH_ARRAY_INX SBATCH_CLUSTERS SBATCH_INPUT SBATCH_ERROR SBATCH_REQUEUE"
    )
    prelude = load(__package__, "prelude.sh")
    node_env: ClassVar = {
        "JOBFERRY_CPUS": "${SLURM_CPUS_PER_TASK:-1}",
        "JOBFERRY_MEMORY_MB": "${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0}*${SLURM_CPUS_ON_NODE:-1}))}",
        "SLURM_SUBMIT_DIR": "$PWD",
    }
    complaints: ClassVar = {
        Complaint.TRANSIENT: (
            "Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted",
            "Connection (refused|reset|timed out|rejected by handler|forced closed)",
            "Communication (connection|shutdown) failure|Message (send|receive) failure",
            "standby mode|Transport endpoint|Unexpected (message received|missing socket)|Broken pipe",
            "Header lengths are longer|Insane message length|Incompatible versions of client and server",
            "Protocol authentication error|authentication credential|credential expired|Munge (en|de)code",
            "Can't find an address|Could not establish a configuration source|DNS SRV lookup failed",
            "Network is unreachable|No route to host|Interrupted system call|Stale file handle",
            "I/O error writing script|Slurm internal error|Unable to connect to database",
            "problem talking to the database|can't be reached now",
        ),
        Complaint.ARRAY_TOO_LARGE: ("Invalid job array specification",),
        Complaint.THROTTLED: (
            r"(QOS|Assoc)(Max|Grp)SubmitJob|MaxSubmitJobsPerAccount",
            "Resource temporarily unavailable|MaxJobCount limit|Unable to create job record",
            "Rate limit exceeded|Requested nodes are busy|Required ports are in use",
            r"System submissions disabled|Required partition not available \(inactive or drain\)",
            "Partition in DOWN state",
        ),
        Complaint.REJECTED: (
            "Invalid partition name|No partition specified|Invalid account|Invalid qos|Invalid wckey",
            "Requested (node|partition) configuration (is )?not available",
            "Memory specification can not be",
            "Invalid (generic resource|feature|license|node name|Trackable RESource|burst buffer)",
            "Requested time limit is invalid|More processors requested|Node count specification invalid",
            "Job violates accounting/QOS policy|Job dependency problem|Temporary disk specification",
            "Requested reservation is invalid|Access denied to requested reservation",
            "Access/permission denied",
            "not permitted to use this partition|Memory required by task is not available",
            "(CPU|Task) count specification invalid|Requested nodes not in this partition",
            "Invalid (GRES|time-min) specification|Duplicate generic resource|Invalid --nice value",
            r"Invalid --[\w-]+ |Invalid numeric value|mutually exclusive",
            "Burst Buffer (permission denied|resource limit exceeded|request invalid)",
            "Invalid (preferred feature|extra constraints|mcs_label)|Requested GRES option unsupported",
            "Time limit specification required|Requested topology configuration is not available",
            "cli_filter plugin terminated with error",
            "Batch script is empty",
            "(unrecognized|invalid) option|option .* (is ambiguous|requires an argument|doesn't allow)",
        ),
    }

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._cluster = [f"--clusters={spec.slurm.cluster}"] if spec.slurm.cluster else []
        self._on_cluster = "".join(f" {quote(word)}" for word in self._cluster)
        self._stands_alone = False
        """It is in no federation, which squeue would otherwise ask about each time."""
        self._version: str | None = None
        self._has_accounting = True
        self._rows: dict[str, list[ListedJob]] = {}
        """The latest listing by line, since most of the next will be the same."""

    def job_name(self, handle: Handle) -> str:
        """Leave out the cluster, which the comment has. A cluster that adopts the job must know its name."""
        return name_of(handle.name, handle.namespace, handle.token)

    def probe_steps(self) -> Steps:
        # --clusters keeps a command within that cluster, whatever federation it is in.
        return {"version": "sbatch --version"} | (
            {} if self._cluster else {"federation": "scontrol show federation"}
        )

    def parse_probe(self, replies: Replies) -> Report:
        federation = replies.get("federation")
        self._stands_alone = bool(federation and federation.status == 0 and not federation.out.strip())
        version = re.search(
            r"^slurm\S* (\d[\w.-]{0,30})", self.answer(replies["version"], "sbatch"), re.MULTILINE
        )
        self._has_accounting = True
        self._version = version[1] if version else None
        return Report(version=self._version)

    def node_lines(self, plan: Plan, variables: Sequence[str]) -> list[str]:
        return steps.node_lines(plan, variables, self._version)

    def submit_command(self, plan: Plan, name: str) -> str:
        resources, memory, about = plan.resources, self.memory_to_request(plan), plan.job.metadata
        gpus = ":".join(filter(None, ["gpu", resources.gpu_model, str(resources.gpu)]))
        spreads = any(option.option_spec.counts in (Count.NODES, Count.TASKS) for option in plan.options)
        native_words = plan.native_words
        # sbatch heeds only the last --gres, so the GPUs and the site's other resources share one.
        if resources.gpu and (others := [word for word in native_words if word.startswith("--gres=")]):
            gpus += f",{others[-1].removeprefix('--gres=')}"
            native_words = [word for word in native_words if word not in others]
        values = {
            "job-name": name,
            "comment": f"jobferry cluster={self.cluster_name} namespace={about.namespace} job={about.name}",
            "output": "scheduler.%j.out",
            "array": plan.array_size and f"0-{plan.array_size - 1}",
            "partition": plan.queue,
            "account": plan.account,
            "time": plan.time_limit and math.ceil(plan.time_limit / 60),
            "nodes": resources.nodes or (resources.tasks_per_node and not spreads and 1),
            "ntasks-per-node": resources.tasks_per_node,
            "ntasks": steps.task_count(plan),
            "cpus-per-task": plan.cpus,
            "mem-per-cpu" if self.spec.memory_request == "PerCPU" else "mem": memory and f"{memory}M",
            "gres": resources.gpu and gpus,
            "tmp": resources.disk and f"{units.mebibytes(resources.disk)}M",
        }
        options = [f"--{option}={value}" for option, value in values.items() if value]
        return join(
            ["sbatch", "--parsable", "--no-requeue", *self._cluster, *options, *native_words, "job.sh"]
        )

    def submitted_ids(self, said: str) -> list[str]:
        return re.findall(
            r"^(?:Submitted batch job )?([0-9]+)(?:;\S+| on cluster \S+)?\s*$", said, re.MULTILINE
        )

    def listing_steps(self) -> Steps:
        # By user, since a list of ids makes squeue fetch every job of the cluster.
        local = " --local" if self._stands_alone else self._on_cluster
        command = f"squeue --all{local} -r -u \"$(id -u)\" -t all -O '{rows.SQUEUE_FIELDS}'"
        # Seconds since 1970 need no time zone.
        return {"squeue": f"SLURM_TIME_FORMAT=%s {command}"}

    def parse_listing(self, replies: Replies) -> Listing:
        if self._cluster and "No cluster" in replies["squeue"].words:
            message = (
                f"Slurm knows no cluster {self.spec.slurm.cluster}. `sacctmgr list clusters` has the names"
            )
            raise BackendError(NotReadyReason.SCHEDULER_DOWN, f"{message} for slurm.cluster")
        output = self.answer(replies["squeue"], "squeue")
        lines = [line.strip() for line in output.splitlines()]
        if not any(line.startswith(rows.SQUEUE_HEADER) for line in lines):
            raise unreadable("squeue", output)
        known = self._rows
        self._rows = {line: known.get(line) or rows.queued(line) for line in lines}
        return Listing.of(chain.from_iterable(self._rows[line] for line in lines))

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        ids = [
            handle.native_id
            for handle in missing
            if handle.native_id and re.fullmatch("[0-9_]+", handle.native_id)
        ]
        nameless = [handle for handle in missing if not handle.native_id]
        wanted = ([one.given_name] if one.given_name else self.possible_names(one) for one in nameless)
        names, sacct = list(dict.fromkeys(chain.from_iterable(wanted))), _SACCT + self._on_cluster
        since = f"--starttime=now-{seconds_back(nameless)}"
        # sacct splits its list at commas and quotes. For any such name, it is asked for all the user's jobs.
        by_name = all(map(_LISTABLE_NAME.fullmatch, names))
        queries = {
            "--jobs": (ids, _JOBS_PER_SACCT),
            f"{since} --name": (names if by_name else [], _NAMES_PER_SACCT),
        }
        return ({} if by_name else {since: f"{sacct} {since}"}) | {
            f"{option} {start}": f"{sacct} {option} {quote(','.join(values[start:][:most]))}"
            for option, (values, most) in queries.items()
            for start in range(0, len(values), most)
        }

    def parse_history(self, replies: Replies) -> Listing | None:
        if any(
            "accounting storage is disabled" in reply.words or reply.status == 127
            for reply in replies.values()
        ):
            return None
        lines = (line.strip() for reply in replies.values() for line in reply.out.splitlines())
        entries = (entry for line in lines for entry in rows.accounted(line) if entry.token)
        # Accounting can go on showing a job as running after the controller has forgotten it.
        ended = [one for one in entries if one.observation.stage is Stage.ENDED or one.observation.is_garbled]
        useless = (one for one in replies.values() if one.status or (one.out.strip() and "|" not in one.out))
        words = next((" ".join(reply.words.split())[:200] for reply in useless), "")
        return Listing(ended, gap=words and f"sacct gives no usable answer: {words}")

    def usage_steps(self, ids: Sequence[str]) -> Steps:
        jobs = [one for one in ids if re.fullmatch("[0-9_]+", one)][:_JOBS_PER_SACCT]
        # Results must not wait for an accounting that hangs.
        command = f"timeout {_USAGE_SECONDS} {usage.SACCT}{self._on_cluster} --jobs {','.join(jobs)}"
        return {"sacct": command} if jobs and self._has_accounting else {}

    def parse_usage(self, replies: Replies) -> Mapping[str, Accounted] | None:
        if replies["sacct"].status:
            # It is not asked again until the next probe.
            self._has_accounting = False
            return None
        return usage.parse(map(str.strip, replies["sacct"].out.splitlines()))

    def cancel_command(self, ids: Sequence[str]) -> str:
        return join(["scancel", *self._cluster, *ids])

    def queue_steps(self) -> Steps:
        return {
            "scontrol": f"timeout 10 scontrol{self._on_cluster} --oneliner show partition",
            "sinfo": f"timeout 10 sinfo{self._on_cluster} -h -e -o '{partitions.SINFO_FORMAT}'",
            "sacctmgr": f"timeout 5 sacctmgr -n -P show qos format={partitions.QOS_FORMAT}",
        }

    def parse_queues(self, replies: Replies) -> list[QueueLimits]:
        return partitions.parse(*("" if one.status else one.out for one in replies.values()))

    def account_steps(self) -> Steps:
        where = join(f"cluster={name}" for name in filter(None, [self.spec.slurm.cluster]))
        return {"sacctmgr": f'timeout 10 sacctmgr -n -P show assoc user="$(id -un)" {where} format=Account'}

    def capacity_steps(self) -> Steps:
        return {"sinfo": f"sinfo{self._on_cluster} -h -o %C"}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        counts = re.search(r"^(\d{1,9})/(\d{1,9})/\d+/\d+\s*$", replies["sinfo"].out, re.MULTILINE)
        return Cpus(total=int(counts[1]) + int(counts[2]), free=int(counts[2])) if counts else None
