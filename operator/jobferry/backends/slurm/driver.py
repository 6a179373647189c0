"""Slurm's command lines and parsers."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import join, quote
from typing import ClassVar

from jobferry.api import units
from jobferry.api.backend import BackendSpec
from jobferry.backends.abilities import Abilities
from jobferry.backends.contract import Handle, Report
from jobferry.backends.driver import (
    BATCH_UNSUPPORTED,
    Arrays,
    Complaint,
    Cpus,
    Driver,
    Entry,
    Listing,
    Replies,
    Steps,
    garbled,
    job_name,
    seconds_back,
    token_in,
    unreadable,
)
from jobferry.backends.native import Count
from jobferry.backends.plan import Plan
from jobferry.backends.slurm import states
from jobferry.backends.slurm.options import PLACEHOLDERS, split_options
from jobferry.lifecycle.evidence import Stage

_SQUEUE_FIELDS = "JobArrayID:|,Name:|,State:|,exit_code:|,NodeList:|,Reason:|"
_SQUEUE_HEADER = "JOBID|NAME|STATE|EXIT_CODE|NODELIST|REASON|"
_SQUEUE_ROW = re.compile(r"(\d+(?:_\d{1,9})?)\|([^|]*)\|([A-Z_]+)\|(\d{1,10})\|([^|]*)\|(.*)\|", re.ASCII)
_SACCT = "sacct -X -n -p -o JobID,JobName,State,ExitCode,NodeList"
_SACCT_ROW = re.compile(
    r"(\d+(?:_\d{1,9})?)\|([^|]*)\|([A-Z_]+) ?([^|]*)\|(\d{1,3}):(\d{1,3})\|([^|]*)\|", re.ASCII
)
# One argument holds 128 KiB.
_JOBS_PER_SACCT = 2500


class Slurm(Driver):
    title = "Slurm"
    abilities = Abilities(
        unsupported=BATCH_UNSUPPORTED,
        directive="#SBATCH",
        split_options=split_options,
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
    )
    signal_tasks = 'scancel --signal="$jf_warn_signal" "$jf_id"'
    queued_state = "PENDING"
    running_state = "RUNNING"
    # A profile's variables could filter a listing, or make sbatch wait or submit an array.
    prelude = (
        "unset SBATCH_WAIT SBATCH_ARRAY_INX SBATCH_CLUSTERS SBATCH_INPUT SBATCH_ERROR SBATCH_REQUEUE"
        r" $(env | sed -n -E 's/^((SQUEUE|SACCT|SCANCEL|SINFO)_[A-Z0-9_]*)=.*/\1/p')"
    )
    node_env: ClassVar = {
        "JOBFERRY_CPUS": "${SLURM_CPUS_PER_TASK:-1}",
        "JOBFERRY_MEMORY_MB": "${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0}*${SLURM_CPUS_ON_NODE:-1}))}",
        "SLURM_SUBMIT_DIR": "$PWD",
        # In Slurm 22.05 and 23.02, srun does not inherit --cpus-per-task.
        "SRUN_CPUS_PER_TASK": "${SLURM_CPUS_PER_TASK:-1}",
    }
    complaints: ClassVar = {
        Complaint.PASSING: (
            "Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted",
            "Connection (refused|reset|timed out)|Communication connection failure",
            "Message (send|receive) failure",
            "standby mode|Transport endpoint|Protocol authentication error|Unexpected message received",
        ),
        Complaint.ARRAY_TOO_LARGE: ("Invalid job array specification",),
        Complaint.THROTTLED: (
            r"(QOS|Assoc)(Max|Grp)SubmitJob|MaxSubmitJobsPerAccount",
            "Resource temporarily unavailable|MaxJobCount limit|Unable to create job record",
            "Rate limit exceeded",
            r"System submissions disabled|Required partition not available \(inactive or drain\)",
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
            "Batch script is empty",
            "(unrecognized|invalid) option|option .* (is ambiguous|requires an argument|doesn't allow)",
        ),
    }

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._stands_alone = False
        """It is in no federation, which squeue would otherwise ask about each time."""
        self._rows: dict[str, Entry | None] = {}
        """The latest listing by line, since most of the next will be the same."""

    def probe_steps(self) -> Steps:
        return {"version": "sbatch --version", "federation": "scontrol show federation"}

    def parse_probe(self, replies: Replies) -> Report:
        federation = replies.get("federation")
        self._stands_alone = bool(federation and federation.status == 0 and not federation.out.strip())
        version = re.search(
            r"^slurm\S* (\d[\w.-]{0,30})", self.answer(replies["version"], "sbatch"), re.MULTILINE
        )
        return Report(version=version[1] if version else None)

    def submit_command(self, plan: Plan, name: str) -> str:
        resources, memory = plan.resources, self.memory_to_request(plan)
        gpus = ":".join(filter(None, ["gpu", resources.gpu_model, str(resources.gpu)]))
        spreads = any(option.meaning.counts in (Count.NODES, Count.TASKS) for option in plan.options)
        native_words = plan.native_words
        # sbatch heeds only the last --gres, so the GPUs and the site's other resources share one.
        if resources.gpu and (others := [word for word in native_words if word.startswith("--gres=")]):
            gpus += f",{others[-1].removeprefix('--gres=')}"
            native_words = [word for word in native_words if word not in others]
        values = {
            "job-name": name,
            "output": "scheduler.%j.out",
            "array": plan.array_size and f"0-{plan.array_size - 1}",
            "partition": plan.queue,
            "account": plan.account,
            "time": plan.time_limit and math.ceil(plan.time_limit / 60),
            "nodes": resources.nodes or (resources.tasks_per_node and not spreads and 1),
            "ntasks-per-node": resources.tasks_per_node,
            "cpus-per-task": plan.cpus,
            "mem-per-cpu" if self.spec.memory_request == "PerCPU" else "mem": memory and f"{memory}M",
            "gres": resources.gpu and gpus,
            "tmp": resources.disk and f"{units.mebibytes(resources.disk)}M",
        }
        options = [f"--{option}={value}" for option, value in values.items() if value]
        return join(["sbatch", "--parsable", "--no-requeue", *options, *native_words, "job.sh"])

    def submitted_ids(self, said: str) -> list[str]:
        return re.findall(
            r"^(?:Submitted batch job )?([0-9]+)(?:;\S+| on cluster \S+)?\s*$", said, re.MULTILINE
        )

    def listing_steps(self) -> Steps:
        # By user, since a list of ids makes squeue fetch every job of the cluster.
        local = " --local" if self._stands_alone else ""
        return {"squeue": f"squeue --all{local} -r -u \"$(id -u)\" -t all -O '{_SQUEUE_FIELDS}'"}

    def parse_listing(self, replies: Replies) -> Listing:
        output = self.answer(replies["squeue"], "squeue")
        lines = [line.strip() for line in output.splitlines()]
        if _SQUEUE_HEADER not in lines:
            raise unreadable("squeue", output)
        known = self._rows
        self._rows = {line: known.get(line) or _queue_entry(line) for line in lines}
        return Listing.of(map(self._rows.get, lines))

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        ids = [
            handle.native_id
            for handle in missing
            if handle.native_id and re.fullmatch("[0-9_]+", handle.native_id)
        ]
        nameless = [handle for handle in missing if not handle.native_id]
        queries = {
            "--jobs": ids,
            f"--starttime=now-{seconds_back(nameless)} --name": [job_name(h) for h in nameless],
        }
        return {
            f"{option} {start}": f"{_SACCT} {option} {quote(','.join(values[start:][:_JOBS_PER_SACCT]))}"
            for option, values in queries.items()
            for start in range(0, len(values), _JOBS_PER_SACCT)
        }

    def parse_history(self, replies: Replies) -> Listing | None:
        if any(
            "accounting storage is disabled" in reply.words or reply.status == 127
            for reply in replies.values()
        ):
            return None
        lines = (line.strip() for reply in replies.values() for line in reply.out.splitlines())
        entries = filter(None, map(_accounting_entry, lines))
        # Accounting can go on showing a job as running after the controller has forgotten it.
        return Listing([entry for entry in entries if entry.observation.stage is Stage.ENDED])

    def cancel_command(self, ids: Sequence[str]) -> str:
        return join(["scancel", *ids])

    def capacity_steps(self) -> Steps:
        return {"sinfo": "sinfo -h -o %C"}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        counts = re.search(r"^(\d{1,9})/(\d{1,9})/\d+/\d+\s*$", replies["sinfo"].out, re.MULTILINE)
        return Cpus(total=int(counts[1]) + int(counts[2]), free=int(counts[2])) if counts else None


def _queue_entry(line: str) -> Entry | None:
    row = _SQUEUE_ROW.fullmatch(line)
    if row is None:
        return garbled(line)
    native_id, name, state, wait_status, nodes, why = row.groups()
    status = int(wait_status)
    seen = states.observation(
        native_id, state, why=why, nodes=nodes, code=status >> 8 & 255, signal=status & 127
    )
    return Entry(token_in(name, _element(native_id)), seen)


def _accounting_entry(line: str) -> Entry | None:
    row = _SACCT_ROW.fullmatch(line)
    if row is None or not (token := token_in(row[2], _element(row[1]))):
        return None
    native_id, _, state, why, code, signal, nodes = row.groups()
    seen = states.observation(native_id, state, why=why, nodes=nodes, code=int(code), signal=int(signal))
    # sacct shows 137 as 9, so its code cannot stand in for a record.
    return Entry(token, replace(seen, exit_code=None) if int(code) and not seen.signal else seen)


def _element(native_id: str) -> int:
    return int(native_id.partition("_")[2] or 0)
