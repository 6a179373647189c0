"""HTCondor's command lines and parsers."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from shlex import join, quote
from typing import ClassVar

from jobferry.api import units
from jobferry.backends.contract import Handle, Report
from jobferry.backends.scheduler.driver import (
    Arrays,
    Complaint,
    Cpus,
    Driver,
    ListedJob,
    Listing,
    Replies,
    Steps,
    seconds_back,
    unreadable,
)
from jobferry.backends.scheduler.htcondor import ads, options, states
from jobferry.backends.scheduler.unread import unread
from jobferry.lifecycle.evidence import Stage
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan

_DESCRIPTION = "job.sub"
_FORMAT = f"-xml -attributes {states.ATTRIBUTES}"
# One argument holds 128 KiB.
_JOBS_PER_HISTORY = 2500
# An evicted job goes back to the queue. This keeps it from matching a slot again.
_NOT_STARTED = "NumJobStarts == 0"
_ELEMENT = "JOBFERRY_INDEX"
_ID = re.compile(r"([1-9][0-9]{0,9})\.[0-9]{1,9}")
_TELLING = r'<a n="(ClusterId|ProcId|JobStatus|Exit\w+)".*'


def _element_id(first: str, number: int) -> str:
    return f"{first.partition('.')[0]}.{number}"


def _from_slot(attribute: str, default: int) -> str:
    script = f"s/^{attribute} = //p"
    return (
        f"$(sed -n '{script}' \"${{_CONDOR_MACHINE_AD:-/dev/null}}\" 2>/dev/null | grep . || echo {default})"
    )


class HTCondor(Driver):
    """The driver for HTCondor, which takes a job's options in a submit description."""

    title = "HTCondor"
    capabilities = Capabilities(
        honours=fields.WITH_LOGIN | {"account", "nativeArgs"} | fields.resources("gpu", "gpuModel", "disk"),
        split_options=options.split_options,
        placeholders=options.PLACEHOLDERS,
    )
    # HTCondor sets no variable to the id, so the job script gets it as an argument.
    job_id = "$1"
    # Nor does it set one to an element's number. The command sees its index in the whole array there.
    arrays = Arrays(first=0, variable=_ELEMENT, job_id=job_id, element_id=_element_id)
    queued_state = "Idle"
    running_state = "Running"
    # Many sites forbid `getenv = true`.
    carries_env = False
    # The command's own 255 must not look like that of a restarted job which finds its claim taken.
    hidden_exit_codes = (states.CLAIM_TAKEN,)
    node_env: ClassVar = {
        "JOBFERRY_CPUS": _from_slot("Cpus", 1),
        "JOBFERRY_MEMORY_MB": _from_slot("Memory", 0),
    }
    complaints: ClassVar = {
        Complaint.ARRAY_TOO_LARGE: ("MAX_JOBS_PER_SUBMISSION",),
        Complaint.THROTTLED: ("MAX_JOBS_(SUBMITTED|PER_OWNER)",),
        Complaint.TRANSIENT: (
            "Can't find address of|Failed to connect to",
            "Connection (refused|reset|timed out)|Can't connect to queue manager",
            r"\b(SECMAN|CEDAR|AUTHENTICATE):[0-9]+:|job credential requests: .*(credd|credmon)",
            # The schedd gives a cause for a refusal. Without one, the connection broke.
            r"Failed to (create (cluster|proc)|commit job submission into the queue\.)\s*\Z",
            # EPIPE, ECONNRESET and ETIMEDOUT.
            r"Failed to set .* for job \S+ \((32|104|110)\)",
        ),
        Complaint.REJECTED: (
            "Parse error in expression|Failed to parse command file|on Line [0-9]+ of submit file",
            r"Submit requirement \S+ (not met|evaluated to non-boolean)",
            r"ERROR: (Invalid |.* (is invalid|must (be|eval)))",
        ),
    }

    def probe_steps(self) -> Steps:
        return {"version": "condor_version"}

    def parse_probe(self, replies: Replies) -> Report:
        said = self.answer(replies["version"], "condor_version")
        version = re.search(r"\$CondorVersion: ([0-9][0-9.]{0,30}) ", said)
        return Report(version=version[1] if version else None)

    def submit_command(self, plan: Plan, name: str) -> str:
        return f"condor_submit -terse {_DESCRIPTION}"

    def submit_files(self, plan: Plan, name: str) -> Mapping[str, str]:
        resources = plan.resources
        wanted = options.last_value(plan.options, "requirements")
        transfers = options.last_value(plan.options, "shouldtransferfiles").upper() not in ("", "NO", "FALSE")
        model = resources.gpu_model if resources.gpu else None
        # Through env, since a user's `environment` line would replace one of ours.
        launcher = f"{_ELEMENT}=$(Process) /bin/sh " if plan.array_size else ""
        values = {
            "universe": "vanilla",
            # job.sh is not executable, and its folder may be mounted noexec.
            "executable": "/usr/bin/env" if launcher else "/bin/sh",
            "transfer_executable": "false",
            "arguments": f"{launcher}job.sh $(Cluster).$(Process)",
            "should_transfer_files": "NO",
            "transfer_input_files": transfers and "job.sh",
            "output": "scheduler.$(Cluster).$(Process).out",
            "error": "scheduler.$(Cluster).$(Process).err",
            "batch_name": name,
            "requirements": f"{_NOT_STARTED} && ({wanted})" if wanted else _NOT_STARTED,
            "accounting_group": plan.account and _literal(plan.account),
            "allowed_job_duration": plan.time_limit and math.ceil(plan.time_limit),
            "request_cpus": plan.cpus,
            "request_memory": (memory := self.memory_to_request(plan)) and f"{memory}M",
            "request_disk": resources.disk and f"{units.mebibytes(resources.disk)}M",
            "request_gpus": resources.gpu,
            "require_gpus": model and f'regexp("{_pattern(model)}", DeviceName, "i")',
        }
        lines = [f"{command} = {value}" for command, value in values.items() if value]
        lines += options.lines_without(plan.options, "requirements")
        return {
            _DESCRIPTION: "\n".join([*lines, f"queue {plan.array_size}" if plan.array_size else "queue", ""])
        }

    def submitted_ids(self, said: str) -> list[str]:
        clusters = re.findall(r"^([0-9]+)\.0 - \1\.[0-9]+\s*$", said, re.MULTILINE)
        return [f"{cluster}.0" for cluster in clusters]

    def listing_steps(self) -> Steps:
        return {"condor_q": f'condor_q "$(id -un)" {_FORMAT}'}

    def parse_listing(self, replies: Replies) -> Listing:
        output = self.answer(replies["condor_q"], "condor_q")
        if not ads.is_whole(output):
            raise unreadable("condor_q", output)
        whole, rest = ads.read(output)
        return Listing.of([*map(states.entry, whole), *_unread(rest)])

    def history_steps(self, missing: Sequence[Handle]) -> Steps:
        """Ask condor_history for jobs by id, or by name where they have none.

        The history is a file that is read from its end, so each query says when to stop.
        """
        steps = {}
        ids = [handle.native_id for handle in missing if handle.native_id and _ID.fullmatch(handle.native_id)]
        for start in range(0, len(ids), _JOBS_PER_HISTORY):
            chunk = ids[start:][:_JOBS_PER_HISTORY]
            # Numbers compare faster, and rule out most of the file.
            clusters = _member("ClusterId", (one.partition(".")[0] for one in chunk))
            jobs = _member('strcat(ClusterId, ".", ProcId)', (f'"{one}"' for one in chunk))
            steps[f"ids {start}"] = _history(f"{clusters} && {jobs}", f"-match {len(chunk)}")
        nameless = [handle for handle in missing if not handle.native_id]
        since = quote(f"EnteredCurrentStatus < time() - {seconds_back(nameless)}")
        # An array is named for its first task, which need not be among the missing.
        batches = sorted({handle.token.batch for handle in nameless})
        for start in range(0, len(batches), _JOBS_PER_HISTORY):
            named = f'regexp("{"|".join(batches[start:][:_JOBS_PER_HISTORY])}", JobBatchName)'
            steps[f"names {start}"] = _history(named, f"-since {since}")
        return steps

    def parse_history(self, replies: Replies) -> Listing | None:
        if any(reply.status == 127 or "HISTORY is not defined" in reply.errors for reply in replies.values()):
            return None
        entries: list[ListedJob | None] = []
        for reply in replies.values():
            whole, rest = ads.read(reply.out)
            entries += [*map(_remembered, whole), *_unread(rest if ads.is_whole(reply.out) else [])]
        return Listing([entry for entry in entries if entry and entry.token])

    def cancel_command(self, ids: Sequence[str]) -> str:
        # condor_rm takes a bare number for a whole cluster, and any other word for a user.
        jobs = [found[0] for found in map(_ID.fullmatch, ids) if found and int(found[1]) < 2**31]
        return join(["condor_rm", *jobs]) if jobs else ":"

    def capacity_steps(self) -> Steps:
        return {"condor_status": "condor_status -xml -attributes Cpus,State"}

    def parse_capacity(self, replies: Replies) -> Cpus | None:
        reply = replies["condor_status"]
        # A partitionable slot shows the CPUs that it has not handed to its dynamic slots.
        slots = [(ads.number(ad, "cpus") or 0, ad.get("state")) for ad in ads.read(reply.out)[0]]
        if reply.status != 0 or not ads.is_whole(reply.out) or not slots:
            return None
        return Cpus(
            total=sum(cpus for cpus, _ in slots),
            free=sum(cpus for cpus, state in slots if state in ("Unclaimed", "Backfill")),
        )


def _member(expression: str, values: Iterable[str]) -> str:
    return f"member({expression}, {{{','.join(dict.fromkeys(values))}}})"


def _history(constraint: str, bound: str) -> str:
    return f"condor_history -constraint {quote(constraint)} {bound} {_FORMAT}"


def _unread(parts: Iterable[str]) -> list[ListedJob]:
    return [entry for part in parts for entry in unread(part, _TELLING)]


def _remembered(ad: ads.Ad) -> ListedJob | None:
    """Read an ad of the history. It no longer changes, so one with no known state counts as unreadable."""
    entry = states.entry(ad)
    stage = entry and entry.observation.stage
    return states.unreadable_entry(ad) if stage is Stage.UNKNOWN else entry if stage is Stage.ENDED else None


def _literal(word: str) -> str:
    """Escape a word for a submit description.

    A macro that is not defined is empty, and keeps a last backslash from joining the next line.
    """
    return word.replace("$", "$(DOLLAR)") + ("$(jobferry_nothing)" if word.endswith("\\") else "")


def _pattern(text: str) -> str:
    """Build a regular expression for the text, with nothing that a macro or a ClassAd string acts on."""
    return "".join(
        chr(byte) if chr(byte).isascii() and chr(byte).isalnum() else rf"\\x{byte:02x}"
        for byte in text.encode()
    )
