"""The command lines and parsers for host.sh."""

import math
import re
from collections.abc import Sequence
from importlib.resources import files
from shlex import join, quote
from typing import ClassVar

from jobferry.api import units
from jobferry.api.backend import BackendSpec
from jobferry.api.status import Reason
from jobferry.backends.contract import Handle, Report
from jobferry.backends.scheduler.driver import (
    Complaint,
    Cpus,
    Driver,
    ListedJob,
    Listing,
    Replies,
    Steps,
    garbled,
    token_in,
    unreadable,
)
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript.job_files import shell_path
from jobferry.lifecycle.evidence import Observation, Stage
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.transport.shell_source import fill, load

STATES: dict[str, tuple[Stage, Reason | None, str]] = {
    "QUEUED": (Stage.WAITING, Reason.QUEUED, ""),
    "RUNNING": (Stage.RUNNING, None, ""),
    "EXITED": (Stage.ENDED, None, ""),
    "CANCELLED": (Stage.ENDED, Reason.CANCELLED, ""),
    "TIMEOUT": (Stage.ENDED, Reason.DEADLINE_EXCEEDED, ""),
    "OUT_OF_MEMORY": (Stage.ENDED, Reason.OOM_KILLED, ""),
    "REBOOTED": (Stage.ENDED, Reason.NODE_LOST, "the host restarted while it ran"),
    "ABANDONED": (Stage.ENDED, Reason.NODE_LOST, "its supervising process was killed, as at some logouts"),
}

_SCRIPT = files(__package__).joinpath("host.sh").read_text(encoding="utf-8")
_PRELUDE = load(__package__, "prelude.sh")
_ROW = re.compile(r"(\d+) (\S+) ([A-Z_]+) \d+ \d+ \d+ \S+ (-|\d{1,3})", re.ASCII)
_LISTING = re.compile(r"^jobs ?(\w*)\n(.*)^end$", re.MULTILINE | re.DOTALL)


class Host(Driver):
    """The driver for a host without a scheduler, where host.sh keeps the queue."""

    title = "Shell"
    capabilities = Capabilities(honours=fields.WITH_LOGIN)
    job_id = "$JOBFERRY_HOST_ID"
    queued_state = "QUEUED"
    running_state = "RUNNING"
    carries_env = False
    complaints: ClassVar = {Complaint.REJECTED: ("too large: ",)}

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self.prelude = fill(_PRELUDE, root=shell_path(spec.work_root or "~/.jobferry"))

    def probe_steps(self) -> Steps:
        size = self.spec.shell
        return {
            "prepare": f'mkdir -p "$jf_spool/jobs" && chmod 700 "$jf_spool" && cd "$jf_spool" &&'
            f" printf %s {quote(_SCRIPT)} >host.$$ && mv -f host.$$ host.sh &&"
            f" jf_host prepare {size.cpu or 0} {units.mebibytes(size.memory or 0)}"
        }

    def parse_probe(self, replies: Replies) -> Report:
        reply = replies["prepare"]
        if reply.status == 127:
            message = f"{reply.words}. A backend of type shell needs Linux, with flock and setsid"
            raise BackendError(NotReadyReason.SCHEDULER_NOT_FOUND, message)
        version = re.search(r"^version (.{1,80})", self.answer(reply, "host.sh"), re.MULTILINE)
        return Report(version=version[1] if version else None)

    def submit_command(self, plan: Plan, name: str) -> str:
        memory = 0 if self.spec.memory_request == "None" else plan.memory_mb
        numbers = plan.cpus or 1, memory or 0, math.ceil(plan.time_limit or 0)
        return join(["jf_host", "submit", name, *map(str, numbers)])

    def submitted_ids(self, said: str) -> list[str]:
        return re.findall(r"^submitted ([0-9]+)$", said, re.MULTILINE)

    def listing_steps(self) -> Steps:
        return {"list": "jf_host list"}

    def parse_listing(self, replies: Replies) -> Listing:
        output = self.answer(replies["list"], "host.sh")
        whole = _LISTING.search(output)
        if whole is None:
            raise unreadable("host.sh", output)
        return Listing.of(_entry(line, scarce=whole[1]) for line in whole[2].splitlines())

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        return {}

    def parse_history(self, replies: Replies) -> None:
        return None

    def cancel_command(self, ids: Sequence[str]) -> str:
        return join(["jf_host", "cancel", *ids])

    def capacity_steps(self) -> Steps:
        return {"capacity": "jf_host capacity"}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        counts = re.search(r"^cpus ([0-9]{1,9}) ([0-9]{1,9})$", replies["capacity"].out, re.MULTILINE)
        return Cpus(total=int(counts[1]), free=int(counts[2])) if counts else None


def _entry(line: str, *, scarce: str) -> ListedJob | None:
    """Read one row of the listing. `scarce` names the resource that the queue waits for."""
    row = _ROW.fullmatch(line)
    if row is None:
        return garbled(line)
    native_id, name, state, code = row.groups()
    stage, reason, detail = STATES.get(state, (Stage.UNKNOWN, None, ""))
    if stage is Stage.WAITING and scarce:
        detail = f"the queue waits for free {scarce}"
    if state == "EXITED" and code != "0":
        reason = Reason.ERROR
    seen = Observation(
        stage=stage,
        native_id=native_id,
        native_state=state,
        reason=reason,
        detail=detail,
        exit_code=None if code == "-" else int(code),
        # A person with a login can signal the job without telling host.sh, and a shutdown does too.
        hides_kill_reason=True,
    )
    return ListedJob(token_in(name), seen)
