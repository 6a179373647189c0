"""LSF's command lines."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import join, quote
from typing import ClassVar

from jobferry.api.backend import QueueLimits
from jobferry.api.status import Reason
from jobferry.backends.contract import Handle, Report
from jobferry.backends.scheduler.driver import (
    TIMED_OUT,
    Arrays,
    Complaint,
    Cpus,
    Driver,
    ListedJob,
    Listing,
    Replies,
    Steps,
    unreadable,
)
from jobferry.backends.scheduler.lsf import json_form, limits, long_form
from jobferry.backends.scheduler.lsf.flavour import Flavour
from jobferry.backends.scheduler.lsf.options import FILE_NAMES, HAZARDS, PLACEHOLDERS, split_options
from jobferry.backends.scheduler.lsf.request import bsub_options
from jobferry.errors import BackendError, NotReadyReason
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.transport.shell import Reply
from jobferry.transport.shell_source import load

_READ_UNIT = """sed -n /LSF_UNIT_FOR_LIMITS/p "${LSF_ENVDIR:-/etc}/lsf.conf\""""
_HISTORY = load(__package__, "history.sh")
_END_OF_LISTING = "end of bjobs"
_NO_JOBS = re.compile(r"^No (unfinished |matching )?job found", re.MULTILINE)
_DOWN = (
    rf"{TIMED_OUT}|not responding|LSF is (down|processing)|Cannot connect|Connection (refused|reset)"
    "|LIM is down|Failed in an LSF library call|daemon internal error|protocol error|XDR|End of file"
    "|System call failed|Server is not connected|query limit exceeded"
)
# The rest of the errors of LSF's libraries that lie with a daemon, the network or the login node.
_TRANSIENT = (
    "try later|Still trying|Failed in sending/receiving|socket operation has failed|sys call failed"
    "|Connection is lost|communication channel|Fail to bind|out of privileged socks|not ready yet"
    "|External authentication failed|Unknown cluster name or cluster master|Unable to open file lsf.conf"
    "|Cannot allocate memory|Memory allocation failed|malloc fail|cannot fork|Unable to fork"
    "|Child process died|Failed to setup pipe|library internal error|Internal library error"
    "|did not handled? this job"
)
_ID = re.compile(r"([1-9][0-9]{0,9})(\[[1-9][0-9]{0,8}\])?")
_HOST = re.compile(
    r"^\S+ +(ok|closed(?:_Full|_Busy|_Excl|_CU_excl)?) +\S+ +(\d{1,9}) +(\d{1,9}) ", re.MULTILINE
)


class Lsf(Driver):
    """The driver for IBM's LSF and for the relatives of Platform Lava."""

    title = "LSF"
    capabilities = Capabilities(
        honours=fields.WITH_LOGIN
        | {"queue", "account", "nativeArgs"}
        | fields.resources("gpu", "gpuModel", "disk", "nodes", "tasksPerNode"),
        directive="#BSUB",
        split_options=split_options,
        hazards=HAZARDS,
        name_variables=("LSB_JOBNAME",),
        submit_variable="LS_SUBCWD",
        placeholders=PLACEHOLDERS,
        file_names=FILE_NAMES,
        appending=frozenset({"-o", "-e"}),
        joins_streams=True,
    )
    job_id = "$LSB_JOBID"
    arrays = Arrays(
        first=1,
        variable="LSB_JOBINDEX",
        # volclava makes one plain job of too large an array. Without an id, that takes no task's claim.
        job_id='$([ "$LSB_JOBINDEX" = 0 ] || echo "${LSB_JOBID}[$LSB_JOBINDEX]")',
        element_id="{}[{}]".format,
        range_variables=("LSB_JOBINDEX_START", "LSB_JOBINDEX_END", "LSB_JOBINDEX_STEP"),
        parent=("LSB_JOBID", "$LSB_JOBID"),
        element_name="{}[{}]",
    )
    queued_state = "PEND"
    running_state = "RUN"
    prelude = load(__package__, "prelude.sh")
    stop_signals = ("USR2",)
    waits_for_strays = True
    node_env: ClassVar = {"LS_SUBCWD": "$PWD"}
    complaints: ClassVar = {
        Complaint.TRANSIENT: (_DOWN, _TRANSIENT),
        Complaint.ARRAY_TOO_LARGE: ("Job array index too large",),
        Complaint.THROTTLED: (
            "Pending job (slots )?threshold reached|has reached its job limit|No job Id can be used now",
            "Queue has been closed|queue windows are closed",
        ),
        Complaint.REJECTED: (
            "No such (queue|user|application|service class)|User cannot use the queue|Unknown user",
            "Request aborted by esub|Root job submission is disabled|User permission denied",
            "Too (many|few) (processors|tasks)|Cannot exceed (the )?queue's|does not have enough .*slots",
            "Queue (does not accept|only accepts)|is not used by the queue|not in (the )?specified",
            r"\b(Bad|Invalid|Illegal|Error near|syntax error|should be a|No matching job)\b.*not submitted",
            "illegal option|option (requires|cannot have) an argument",
        ),
    }
    flavour = Flavour()
    """As the latest probe found it."""

    def node_lines(self, plan: Plan, variables: Sequence[str]) -> list[str]:
        # It is set for jobferry's own bsub, and would make the job's give up at once.
        return ["unset LSB_NTRIES"]

    def probe_steps(self) -> Steps:
        return {
            "lsid": "jf_lsf lsid",
            "conf": _READ_UNIT,
            "bparams": "jf_lsf bparams -a || jf_lsf bparams -l",
        }

    def parse_probe(self, replies: Replies) -> Report:
        found = Flavour.read(
            lsid=self.answer(replies["lsid"], "lsid"),
            conf=replies["conf"].out,
            bparams=replies["bparams"].out,
        )
        # Without its answer, memory could be reserved once for each slot.
        if replies["bparams"].status and re.search(_DOWN, replies["bparams"].words, re.IGNORECASE):
            self.answer(replies["bparams"], "bparams")
        self.flavour = replace(found, unit=self.spec.lsf.memory_unit or found.unit)
        self.array_limit = found.array_limit
        problem = None
        if replies["conf"].status and not (self.flavour.unit or found.modern):
            message = "Cannot read lsf.conf; set spec.lsf.memoryUnit, or export LSF_ENVDIR in spec.setup"
            problem = BackendError(NotReadyReason.SCHEDULER_NOT_FOUND, f"{message}: {replies['conf'].words}")
        return Report(version=found.version, problem=problem)

    def submit_command(self, plan: Plan, name: str) -> str:
        options = bsub_options(plan, self.flavour, self.spec.memory_request)
        # A site can give jobs another folder than the one that they were submitted in.
        folder = ' -cwd "$PWD"' if self.flavour.commercial else ""
        output = "scheduler.%J.out"
        if plan.array_size:
            name, output = f"{name}[1-{plan.array_size}]", "scheduler.%J.%I.out"
        return f"jf_lsf bsub{folder} {join(['-J', name, '-o', output, *options])} /bin/sh job.sh"

    def submitted_ids(self, said: str) -> list[str]:
        return re.findall(r"\bJob <([0-9]+)> is submitted\b", said)

    def listing_steps(self) -> Steps:
        if self.flavour.modern:
            return {"bjobs": f"jf_lsf bjobs -a -o {quote(json_form.FIELDS)} -json"}
        return {"bjobs": f"jf_lsf bjobs -a -l && echo && echo {_END_OF_LISTING}"}

    def parse_listing(self, replies: Replies) -> Listing:
        reply = replies["bjobs"]
        if _lists_nothing(reply):
            return Listing()
        output = self.answer(reply, "bjobs")
        if self.flavour.modern:
            entries = json_form.entries(output)
        else:
            whole = _END_OF_LISTING in output.splitlines()
            entries = long_form.listed(output, gives_reasons=self.flavour.commercial) if whole else []
        if not entries and reply.errors and re.search(_DOWN, reply.errors, re.IGNORECASE):
            raise BackendError(NotReadyReason.SCHEDULER_DOWN, f"bjobs failed: {reply.words}")
        if not (entries or self.flavour.modern):
            raise unreadable("bjobs", output)
        return Listing.of(entries)

    def detail_steps(self, entries: Sequence[ListedJob]) -> Steps:
        # A job that SIGKILL ended writes no record, and without TERM_ reasons only bhist shows a bkill.
        killed = [
            seen.native_id
            for entry in entries
            if (seen := entry.observation).native_id and seen.signal and seen.reason is Reason.ERROR
        ]
        return (
            {"bhist": join(["jf_lsf", "bhist", "-l", *killed])}
            if killed and not self.flavour.commercial
            else {}
        )

    def with_details(self, entries: Sequence[ListedJob], replies: Replies) -> Sequence[ListedJob]:
        cancelled = {
            (entry.token, entry.observation.native_id): entry
            for entry in long_form.ended(replies["bhist"].out)
            if entry.observation.reason is Reason.CANCELLED
        }
        return [cancelled.get((entry.token, entry.observation.native_id), entry) for entry in entries]

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        ids = [h.native_id for h in missing if h.native_id and re.fullmatch(long_form.ID, h.native_id)]
        names = {f"*{handle.token.batch}*" for handle in missing if not handle.native_id}
        steps = {"ids": f"{_HISTORY}\njf_history {join(ids)}"} if ids else {}
        if names:
            steps["names"] = f"jf_lsf bhist -a -l -J {quote(names.pop() if len(names) == 1 else '*jf*')}"
        return steps

    def parse_history(self, replies: Replies) -> Listing | None:
        if all(reply.status == 127 for reply in replies.values()):
            return None
        return Listing([entry for reply in replies.values() for entry in long_form.ended(reply.out)])

    def cancel_command(self, ids: Sequence[str]) -> str:
        # To bkill, 0 means all of the user's jobs, and a larger number can wrap around to it.
        single = [found[0] for found in map(_ID.fullmatch, ids) if found and int(found[1]) < 2**31]
        return join(["jf_lsf", "bkill", *single]) if single else ":"

    def queue_steps(self) -> Steps:
        return {"bqueues": "timeout 10 bqueues -l"}

    def parse_queues(self, replies: Replies) -> list[QueueLimits]:
        return [] if replies["bqueues"].status else limits.parse(replies["bqueues"].out)

    def capacity_steps(self) -> Steps:
        return {"bhosts": "jf_lsf bhosts -w"}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        hosts = [(state, int(most), int(used)) for state, most, used in _HOST.findall(replies["bhosts"].out)]
        if replies["bhosts"].status or not hosts:
            return None
        free = sum(max(0, most - used) for state, most, used in hosts if state == "ok")
        return Cpus(total=sum(most for _, most, _ in hosts), free=free)


def _lists_nothing(reply: Reply) -> bool:
    """True if bjobs says that there are no jobs.

    An empty queue and a dead daemon can give the same status and the same JSON, so only the words tell them
    apart.
    """
    said = f"{reply.out}\n{reply.errors}"
    if reply.status not in (0, 254, 255) or re.search(r'^Job ?<|"JOBID"', reply.out, re.MULTILINE):
        return False
    silent = re.fullmatch(r'\{"COMMAND":"bjobs","JOBS":0,"RECORDS":\[\]\}', "".join(said.split()))
    return bool(silent or _NO_JOBS.search(said))
