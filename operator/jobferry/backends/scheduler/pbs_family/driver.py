"""The command lines and parsers that the family shares."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar

from jobferry.api.backend import QueueLimits
from jobferry.api.token import Token
from jobferry.backends.contract import Handle, Report
from jobferry.backends.scheduler.driver import (
    TIMED_OUT,
    Complaint,
    Cpus,
    Driver,
    ListedJob,
    Listing,
    Replies,
    Steps,
    clock_time,
    token_in,
    unreadable,
)
from jobferry.backends.scheduler.pbs_family import notices, queues, records
from jobferry.backends.scheduler.pbs_family.records import JOB_ID
from jobferry.backends.scheduler.unread import unread
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Observation
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan

# Each site has its own names for these resources.
_HONOURED = (
    fields.WITH_LOGIN | {"queue", "account", "nativeArgs"} | fields.resources("gpu", "nodes", "tasksPerNode")
)
CAPABILITIES = Capabilities(
    honours=_HONOURED,
    directive="#PBS",
    shell="/bin/bash",
    name_variables=("PBS_JOBNAME",),
    submit_variable="PBS_O_WORKDIR",
)
"""What both members of the family can do."""
USER = '"$(id -un)"'

_VERSIONS = {"pbs": r"^pbs_version = (\w[\w.-]{0,60})", "torque": r"^[Vv]ersion: (\d[\w.-]{0,60})"}
_HEADINGS = "Job Id: |Server: "
_TELLING = r"^\s*(Job I[Dd]|job_state|substate|[Ee]xit_status)\b.*"
_TABLE = re.compile(r"^Job I[Dd] +(Username|Name) ", re.MULTILINE)
_DOWN = re.compile("down|offline|unknown|stale|unresolvable|maintenance|sleep", re.IGNORECASE)
_TAKEN = re.compile("exclusive|busy|reserve")


class PbsFamily(Driver):
    """The part of a driver that PBS and Torque share."""

    type: ClassVar[str]
    list_jobs: ClassVar[str]
    """Prints the full record of each of the user's jobs."""
    first_release: ClassVar[tuple[int, ...]]
    """Before this one, `list_jobs` prints a table, and only a listing of all users' jobs has full records."""
    list_nodes: ClassVar[str]
    array_flag: ClassVar[str]

    job_id = "$PBS_JOBID"
    queued_state = "Q"
    running_state = "R"
    # -V would show the variables in every listing, and qsub refuses some values.
    carries_env = False
    prelude = "unset PBS_DPREFIX PBS_QSTAT_EXECONLY PBS_QSTAT_NO_COMPLETE"
    complaints: ClassVar = {
        Complaint.TRANSIENT: (
            "cannot connect to|could not connect to|Connection (refused|reset)",
            TIMED_OUT,
            "Can not establish connection",
            "Communication failure|End of File|Premature end of message|Protocol failure|Bad DIS based",
            "Invalid credential|No free connections|too busy|trqauthd|Unable to get connection",
            "Unable to (communicate with|authenticate|authorize)|^auth: |pbs_iff|Expired credential",
            "MUNGE user-authentication|munge_encode failed|Unknown Host\\.|(Can ?|Could )not resolve",
            "Batch protocol error|Bad Request Protocol|Too many (open connections|submit retries)",
            "connection table full|(data (to|from|on)|Error in) socket|Socket (close|information)",
            "Server shutting down|server internal error|System (error:|call failure)|got an alarm call",
            "temporarily (unavailable|delayed)|out of memory|Error (allocating|creating thread)",
            "Failed to save job|Unable to (open|write) script file|Error (saving|opening|writing) file",
            "(create|writing) copy of script|requested ID already exists|Job is being recycled",
        ),
        Complaint.ARRAY_TOO_LARGE: (
            "Array job exceeds server or queue size limit|Requested array size too large",
            "Queue does not allow job arrays",
        ),
        Complaint.THROTTLED: (
            "Maximum number of jobs|would exceed .*limit",
            "Queue is (not enabled|currently not available)|queue had errors during its recovery",
        ),
        Complaint.REJECTED: (
            "Unknown (queue|resource)|No default queue|Access to queue is denied|Queue does not allow",
            "Illegal attribute or resource value|Undefined attribute|Cannot set attribute",
            "Job violates queue|Job exceeds queue resource limits|Resource limit exceeds allowable",
            "Job rejected by all possible destinations|request conflicts with the queue's default",
            "Bad [UG]ID for job execution|Unauthorized Request|Invalid (Account|Job Dependency)",
            'cannot be used with "select"|Resource invalid in "select"|duplicated resource within',
            r"illegal -\w value|invalid option|usage: qsub|illegally formed|cannot send environment",
            "submit filter returned an error|administratively rejected",
        ),
    }
    is_old = False
    """The latest probe found a release before `first_release`."""

    @abstractmethod
    def resource_requests(self, plan: Plan) -> list[str]:
        """Build the values for -l, besides the time limit."""

    @abstractmethod
    def observation(self, native_id: str, values: Mapping[str, str]) -> Observation | None:
        """Turn a job's attributes into an observation, or None if the record says nothing of its job."""

    @abstractmethod
    def node_cpus(self, values: Mapping[str, str]) -> tuple[int | None, int]:
        """Read how many CPUs a node has, and how many of those jobs hold."""

    def probe_steps(self) -> Steps:
        return {"version": "qstat --version"}

    def parse_probe(self, replies: Replies) -> Report:
        said = f"{self.answer(replies['version'], 'qstat')}\n{replies['version'].errors}"
        found = {kind: re.search(pattern, said, re.MULTILINE) for kind, pattern in _VERSIONS.items()}
        if version := found.pop(self.type):
            release = tuple(map(int, re.findall("[0-9]+", version[1])))
            self.is_old = bool(release) and release < self.first_release
            return Report(version=version[1])
        # The commands have the same names, but the same exit status means different things.
        for kind, other in found.items():
            if other:
                message = f"qstat is not {self.title}'s, since it says {other[0]!r}. Use type: {kind}"
                raise BackendError(NotReadyReason.SCHEDULER_NOT_FOUND, message)
        return Report(version=None)

    def submit_options(self, plan: Plan, name: str) -> list[str]:
        words = ["-N", name, "-j", "oe"]
        if not any(option.words[0] == "-r" for option in plan.options):
            words += ["-r", "n"]
        if plan.array_size:
            words += [self.array_flag, f"0-{plan.array_size - 1}"]
        for flag, value in (("-q", plan.queue), ("-A", plan.account)):
            words += [flag, value] if value else []
        walltime = [f"walltime={clock_time(plan.time_limit)}"] if plan.time_limit else []
        for request in [*self.resource_requests(plan), *walltime]:
            words += ["-l", request]
        return [*words, *plan.native_words]

    def submitted_ids(self, said: str) -> list[str]:
        return re.findall(rf"^({JOB_ID})\s*$", said, re.MULTILINE)

    def listing_steps(self) -> Steps:
        # A listing has no first or last line, and an empty one is no text. The server's record closes it.
        return {"qstat": f"{'qstat -f -t' if self.is_old else self.list_jobs} && qstat -B -f"}

    def parse_listing(self, replies: Replies) -> Listing:
        output = self.answer(replies["qstat"], "qstat")
        found = _records(output)
        closed = found and found[-1].heading.startswith("Server: ") and "server_state" in found[-1].values
        if not closed or _TABLE.search(output):
            raise unreadable("qstat", output)
        return Listing.of(self.entries(output))

    def entries(self, output: str) -> list[ListedJob]:
        """Read the jobs in the output of `qstat -f`."""
        entries, read = [], Counter[Token]()
        for record in _records(output):
            heading = re.fullmatch(f"Job Id: ({JOB_ID})", record.heading)
            if heading and record.whole and record.values.keys() >= {"Job_Name", "job_state"}:
                token = token_in(record.values["Job_Name"], records.index_in(heading[1]) or 0)
                read[token.batch] += 1
                # An array has a record of its own, which is no task's.
                if "[]" not in heading[1] and (seen := self.observation(heading[1], record.values)):
                    entries.append(ListedJob(token, seen))
        # An array's elements share a name, so only a count shows that one of them was not read.
        named = _named(output)
        missed = Counter(entry.token for entry in named) - read
        return [*entries, *{entry.token: entry for entry in named if entry.token in missed}.values()]

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        known = [handle for handle in missing if has_id(handle)]
        return {"notices": notices.step(known)} if known else {}

    def remembered(self, replies: Replies) -> list[ListedJob] | None:
        """Read what the server tells of jobs that have left the listing. None if it keeps nothing of them."""
        return None

    def parse_history(self, replies: Replies) -> Listing | None:
        remembered = self.remembered(replies)
        said = replies["notices"].out if "notices" in replies else ""
        entries = notices.applied([entry for entry in remembered or [] if entry.token], said)
        return Listing(entries) if entries or remembered is not None else None

    def queue_steps(self) -> Steps:
        return queues.STEPS

    def parse_queues(self, replies: Replies) -> list[QueueLimits]:
        return queues.parse(replies["queues"].out, replies["server"].out)

    def capacity_steps(self) -> Steps:
        return {"pbsnodes": self.list_nodes}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        reply = replies["pbsnodes"]
        nodes = records.read(reply.out, heading=r"\S+$", once="state")
        if reply.status or not nodes or not all(node.whole and "state" in node.values for node in nodes):
            return None
        total = free = 0
        for node in nodes:
            cpus, used = self.node_cpus(node.values)
            if cpus and not _DOWN.search(node.values["state"]):
                total += cpus
                free += 0 if _TAKEN.search(node.values["state"]) else max(0, cpus - used)
        return Cpus(total=total, free=free)


def has_id(handle: Handle) -> bool:
    """True if the attempt has a well-formed id. The id may come from a claim, which a job can write."""
    return bool(re.fullmatch(JOB_ID, handle.native_id or ""))


def cancellable(ids: Sequence[str]) -> list[str]:
    """Keep the ids that name one job. qdel also takes a whole array, a range of elements, and ID@SERVER."""
    return [native_id for native_id in ids if re.fullmatch(JOB_ID, native_id) and "[]" not in native_id]


def _named(output: str) -> list[ListedJob]:
    """Make a garbled entry for each record that has the name of a job of ours, be it readable or not."""
    named = []
    for record in re.split("^(?=Job Id: )", output, flags=re.MULTILINE):
        shown = {entry.token: entry for entry in unread(record, _TELLING)}
        # The name also occurs among qsub's arguments, so other lines count only where none has Job_Name.
        lines = [line for line in record.splitlines() if "Job_Name" in line]
        tokens = [entry.token for line in lines for entry in unread(line)] if lines else shown
        named += [shown[token] for token in tokens]
    return named


def _records(output: str) -> list[records.Record]:
    return records.read(output, heading=_HEADINGS, once="Job_Name")
