"""Grid Engine's command lines."""

import math
import re
from collections.abc import Mapping, Sequence
from shlex import join, quote
from typing import ClassVar

from jobferry.api.backend import QueueLimits
from jobferry.api.status import Reason
from jobferry.backends.contract import Handle, Report
from jobferry.backends.scheduler.driver import (
    MOST_QUEUES,
    TIMED_OUT,
    Arrays,
    Complaint,
    Cpus,
    Driver,
    ListedJob,
    Listing,
    Replies,
    Steps,
    clock_time,
    duration_of,
    seconds_back,
)
from jobferry.backends.scheduler.sge import accounting, queue
from jobferry.backends.scheduler.sge.options import FILE_NAMES, HAZARDS, PLACEHOLDERS, split_options
from jobferry.jobscript.job_files import USER_SCRIPT
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.transport.shell_source import load

_USER = '"$(id -un)"'
# Spelled out, since an sge_request file may say otherwise. An empty -C turns directives off.
_ALWAYS = ("-terse", "-C", "", "-b", "n", "-sync", "n", "-cwd", "-j", "y")
_DOWN = (
    "commlib error|unable to (send message to|contact) qmaster|failed receiving gdi request"
    f"|got (send|read|select) error|qmaster is going down|{TIMED_OUT}"
    "|qmaster has gone down|(failed sending|packing) gdi request|communication (error for|handle)"
    "|message (to|from) commproc|(read|reading) qmaster (host)?name|request limit .* exceeded"
    "|failed to munge|Munge initialization failed"
)
_COMPLEX = re.compile(
    r"^(\S+) +(\S+) +[A-Z]+ +\S+ +(?:YES|NO|FORCED) +(YES|NO|JOB|HOST) +\S+ +\S+", re.MULTILINE
)
# Limits that a node multiplies by the job's slots, though they be no consumables.
_SLOT_LIMIT = re.compile("[hs]_(vmem|data|rss)")
_ID = re.compile(r"([1-9][0-9]{0,9})(\.[1-9][0-9]{0,8})?")
_QUEUE = re.compile(r"<queue name=.*?</queue>", re.DOTALL)
_SUBMISSION = r"([0-9]+)(?:\.1-[0-9]+:1)?"
_SUBMITTED = re.compile(
    rf"^{_SUBMISSION} *$|\bYour job(?:-array)? {_SUBMISSION} \(.*\) has been submitted", re.MULTILINE
)
_END_OF_HISTORY = "end of qacct"
# The causes of errors and of waiting cost qmaster a whole job record each.
_ERRORS_EXPLAINED, _WAITS_EXPLAINED = 5000, 100
# The pattern for this many tokens matches fewer than 1 in 200 others.
_FEW = 32
_HOUR, _DAY = 3600, 86400


class GridEngine(Driver):
    """The driver for Grid Engine and its descendants."""

    title = "Grid Engine"
    sweeps = True
    capabilities = Capabilities(
        # Each site has its own names for GPU models and disk, and its own environments that span nodes.
        honours=fields.WITH_LOGIN
        | {"queue", "account", "nativeArgs"}
        | fields.resources("gpu", "tasksPerNode"),
        directive="#$",
        split_options=split_options,
        shell="/bin/bash",
        hazards=HAZARDS,
        name_variables=("JOB_NAME", "REQUEST", "REQNAME"),
        submit_variable="SGE_O_WORKDIR",
        placeholders=PLACEHOLDERS,
        file_names=FILE_NAMES,
        appending=frozenset({"-o", "-e"}),
    )
    job_id = "$JOB_ID"
    arrays = Arrays(
        first=1,
        variable="SGE_TASK_ID",
        job_id="$JOB_ID.$SGE_TASK_ID",
        element_id="{}.{}".format,
        range_variables=("SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE"),
        keeps_end=True,
        parent=("JOB_ID", "$JOB_ID"),
    )
    queued_state = "qw"
    running_state = "r"
    prelude = load(__package__, "prelude.sh")
    # -V would show the variables to every user, and cut long values.
    carries_env = False
    starts_login_shell = True
    stop_signals = ("USR2",)
    hidden_exit_codes = (99, 100)
    node_env: ClassVar = {"JOBFERRY_CPUS": "${NSLOTS:-1}", "SGE_O_WORKDIR": "$PWD", "SGE_CWD_PATH": "$PWD"}
    complaints: ClassVar = {
        Complaint.TRANSIENT: (
            _DOWN,
            "has been submitted|be written|can't get job id|Unable to initialize environment",
            "failed resolving uid|unable to resolve group name|rejected because authentication failed",
            "unable to send data to JSV|JSV is not ready|no response from JSV|JSV .* will be restarted",
        ),
        Complaint.ARRAY_TOO_LARGE: (r"a job with more than \d+ tasks",),
        Complaint.THROTTLED: (
            r"only \d+ jobs are allowed per (user|cluster)",
            "JSV temporarily rejected|try again later",
        ),
        Complaint.REJECTED: (
            "job rejected|Job was rejected|rejected by JSV|Unable to run job: denied",
            "unknown resource|no suitable queues|non.?requestable|reservation id .* is invalid",
            "attribute .* is not a|wrong type in|has no access to|does not have access|No permission for",
            "Unknown option|^qsub: (ERROR!|argument to|Numerical value|invalid|Wrong)",
        ),
    }
    consumables: Mapping[str, str] = {}
    """By a resource's name or shortcut: YES (for each slot), JOB, HOST or NO. From the latest probe."""

    def node_lines(self, plan: Plan, variables: Sequence[str]) -> list[str]:
        # A script that submits itself again must not get jobferry's job script, which would do nothing.
        return [f'export JOB_SCRIPT="$jf_files"/{USER_SCRIPT}'] if plan.script else []

    def probe_steps(self) -> Steps:
        return {"version": "qstat -help", "complexes": "qconf -sc"}

    def parse_probe(self, replies: Replies) -> Report:
        said, complexes = self.answer(replies["version"], "qstat"), replies["complexes"]
        # Without its answer, a job could be given its GPUs once for each slot.
        if complexes.status and re.search(_DOWN, complexes.words, re.IGNORECASE):
            self.answer(complexes, "qconf")
        rows = _COMPLEX.findall(complexes.out)
        self.consumables = {**self.consumables, **{name: row[2] for row in rows for name in row[:2]}}
        version = re.search(r"^([A-Z/]{2,8} \d[^\n]{0,60})\nusage: qstat", said, re.MULTILINE)
        return Report(version=version[1].strip() if version else None)

    def submit_command(self, plan: Plan, name: str) -> str:
        # qsub heeds the last value of an option, so the job's own come first.
        words = ["jf_qsub", *plan.native_words, *_ALWAYS, "-o", "scheduler.$JOB_ID.out", "-N", name]
        flags = {option.words[0] for option in plan.options}
        if plan.array_size:
            words += ["-t", f"1-{plan.array_size}"]
        if "-r" not in flags:
            words += ["-r", "n"]
        if plan.cpus_per_node > 1 and "-pe" not in flags:
            words += ["-pe", self.spec.sge.parallel_environment, str(plan.cpus_per_node)]
        for flag, value in (("-q", plan.queue), ("-P", plan.account), ("-l", ",".join(self._requests(plan)))):
            words += [flag, value] if value else []
        return join([*words, "job.sh"])

    def _requests(self, plan: Plan) -> list[str]:
        """Build the values for -l.

        Where Grid Engine multiplies a request by the slots, it is divided by them first.
        """
        settings, slots = self.spec.sge, plan.cpus_per_node
        requests = [f"h_rt={clock_time(plan.time_limit)}"] if plan.time_limit else []
        if memory := self.memory_to_request(plan):
            if self.spec.memory_request == "PerNode" and self._per_slot(settings.memory_resource):
                memory = math.ceil(memory / slots)
            requests.append(f"{settings.memory_resource}={memory}M")
        if gpus := plan.resources.gpu:
            # Rounded down, so that the shares add up to no more than a node has.
            millionths = gpus * 10**6 // (slots if self._per_slot(settings.gpu_resource) else 1)
            requests.append(f"{settings.gpu_resource}={millionths / 10**6:f}".rstrip("0").rstrip("."))
        return requests

    def _per_slot(self, resource: str) -> bool:
        consumable = self.consumables.get(resource, "NO")
        return consumable == "YES" or (consumable == "NO" and bool(_SLOT_LIMIT.fullmatch(resource)))

    def submitted_ids(self, said: str) -> list[str]:
        # After a warning, qsub uses the long form in spite of -terse.
        found = _SUBMITTED.findall(said)
        return [terse or long for terse, long in found]

    def listing_steps(self) -> Steps:
        return {"qstat": f"qstat -xml -u {_USER} -s prs"}

    def parse_listing(self, replies: Replies) -> Listing:
        return Listing.of(queue.entries(self.answer(replies["qstat"], "qstat")))

    def detail_steps(self, entries: Sequence[ListedJob]) -> Steps:
        errors = queue.job_numbers(entry for entry in entries if entry.needs_cancel)
        waiting = queue.job_numbers(entry for entry in entries if entry.observation.reason is Reason.QUEUED)
        ids = ",".join(dict.fromkeys([*errors[:_ERRORS_EXPLAINED], *waiting[:_WAITS_EXPLAINED]]))
        return {"causes": f"qstat -j {ids}"} if ids else {}

    def with_details(self, entries: Sequence[ListedJob], replies: Replies) -> Sequence[ListedJob]:
        return queue.explained(list(entries), replies["causes"].out)

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        """Ask qacct once, with a pattern that matches all of these tokens.

        qacct takes one id or one pattern, and reads the whole accounting file whatever it is asked.
        """
        # An array is named for its first task, which need not be among the missing.
        batches = {handle.token.batch for handle in missing}
        letters = ("".join(sorted({*place})) for place in zip(*batches, strict=True))
        pattern = "*" + "".join(one if len(one) == 1 else f"[{one}]" for one in letters) + "*"
        # A window hides the records that have no start time, as after a node's crash.
        window = f" {_window(seconds_back(missing))}" if len(batches) > _FEW else ""
        return {"qacct": f"qacct -o {_USER}{window} -j {quote(pattern)} && echo && echo {_END_OF_HISTORY}"}

    def parse_history(self, replies: Replies) -> Listing | None:
        reply = replies["qacct"]
        if reply.status == 127 or (
            reply.status and re.search(r"accounting(\.jsonl)?: No such file", reply.errors)
        ):
            return None
        return Listing(accounting.ended(reply.out) if _END_OF_HISTORY in reply.out.splitlines() else [])

    def cancel_command(self, ids: Sequence[str]) -> str:
        # qdel takes any other word for a pattern of names, and a larger number wraps around.
        numbers = [found[0] for found in map(_ID.fullmatch, ids) if found and int(found[1]) < 2**32]
        return join(["qdel", *numbers]) if numbers else ":"

    def queue_steps(self) -> Steps:
        return {"qconf": 'timeout 10 qconf -sq "$(timeout 10 qconf -sql | paste -s -d , -)"'}

    def parse_queues(self, replies: Replies) -> list[QueueLimits]:
        # A value with a comma has exceptions for some hosts, and so is no sure bound.
        found = re.findall(
            r"^qname +(\S{1,60})$.*?^h_rt +(\S+)", replies["qconf"].out, re.MULTILINE | re.DOTALL
        )
        return [QueueLimits(name=name, time_limit=duration_of(limit)) for name, limit in found[:MOST_QUEUES]]

    def account_steps(self) -> Steps:
        return {"qconf": "timeout 10 qconf -sprjl"}

    def capacity_steps(self) -> Steps:
        return {"qhost": "qhost -q -xml"}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        reply = replies["qhost"]
        if reply.status or "</qhost>" not in reply.out:
            return None
        hosts = [_host_cpus(host) for host in re.findall(r"<host name=.*?</host>", reply.out, re.DOTALL)]
        return Cpus(total=sum(host.total for host in hosts), free=sum(host.free for host in hosts))


def _window(seconds: int) -> str:
    """Build the shell word that limits qacct to the last `seconds`.

    -b takes local time, which can be out by an hour when the clocks change. Only GNU date can count.
    """
    begin = f"date -d '{seconds + _HOUR} seconds ago' '+-b %Y%m%d%H%M' 2>/dev/null"
    return f"$({begin} || echo -d {math.ceil(seconds / _DAY)})"


def _host_cpus(host: str) -> Cpus:
    """Count one host's CPUs.

    The queues of a host often share its CPUs, so their slots do not simply add up.
    """
    queues = _QUEUE.findall(host)
    usable = [one for one in queues if not re.search(r"name='state_string'>\w*[cdDEosu]", one)]
    slots = [_count(one, "slots") for one in usable]
    total = min(sum(slots), max([_count(host, "num_proc"), *slots]))
    return Cpus(total=total, free=max(0, total - sum(_count(one, "slots_used") for one in queues)))


def _count(text: str, name: str) -> int:
    number = re.search(f"name='{name}'>([0-9]{{1,9}})<", text)
    return int(number[1]) if number else 0
