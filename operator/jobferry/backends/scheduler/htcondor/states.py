"""HTCondor's job states and hold codes, as the manual's list of job ClassAd attributes gives them."""

import re
from dataclasses import replace

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import ListedJob, garbled, signal_name, token_in
from jobferry.backends.scheduler.htcondor.ads import Ad, number
from jobferry.lifecycle.evidence import Observation, Stage

ATTRIBUTES = (
    "ClusterId,ProcId,JobBatchName,JobStatus,LastJobStatus,NumJobStarts,RemoteHost,LastRemoteHost,"
    "ExitCode,ExitBySignal,ExitSignal,HoldReason,HoldReasonCode,HoldReasonSubCode,"
    "LastHoldReason,LastHoldReasonCode,LastHoldReasonSubCode,"
    "RemoveReason,VacateReason,VacateReasonCode,LastRejMatchReason"
)
STATES = {
    1: ("Idle", Stage.WAITING),
    2: ("Running", Stage.RUNNING),
    3: ("Removed", Stage.ENDED),
    4: ("Completed", Stage.ENDED),
    5: ("Held", Stage.WAITING),
    6: ("TransferringOutput", Stage.ENDING),
    7: ("Suspended", Stage.SUSPENDED),
}
_IDLE, _REMOVED, _COMPLETED, _HELD = 1, 3, 4, 5

_DURATION_EXCEEDED = (46, 47)
_OUT_OF_RESOURCES = 34
# The policies of the job, the node and the site. Only their subcodes and words tell what they are about.
_POLICIES = (3, 21, 26)
_MEMORY_SUBCODE, _RUNTIME_SUBCODE, _DISK_SUBCODE = 102, 103, 104
_NODE_POLICY = 21
_PAST = re.compile(r"exceed|\bover\b|too (much|long)|more than|longer than", re.IGNORECASE)
_TOPICS = {
    Reason.OOM_KILLED: re.compile(r"memory", re.IGNORECASE),
    Reason.DEADLINE_EXCEEDED: re.compile(r"(wall|run)[ _-]?(clock[ _-]?)?time|time limit", re.IGNORECASE),
}
_RECONNECT_FAILED = 1008
CLAIM_TAKEN = 255
"""The job script's exit code where it finds its claim taken."""
_DECISIVE = ("clusterid", "procid", "jobstatus", "exitbysignal", "exitcode", "exitsignal")


def entry(ad: Ad) -> ListedJob | None:
    """Turn a job's ad into an entry of a listing."""
    name = ad.get("jobbatchname", "")
    cluster, process, status = (number(ad, key) for key in ("clusterid", "procid", "jobstatus"))
    if cluster is None or process is None or status is None:
        return unreadable_entry(ad)
    token = token_in(name, process)
    state, stage = STATES.get(status, (str(status), Stage.UNKNOWN))
    host = ad.get("remotehost") or ad.get("lastremotehost", "")
    seen = Observation(
        stage=stage, native_id=f"{cluster}.{process}", native_state=state, node=host.rpartition("@")[2]
    )
    if status == _COMPLETED or (status == _REMOVED and number(ad, "lastjobstatus") == _COMPLETED):
        return ListedJob(token, _completed(ad, seen))
    if status not in (_IDLE, _HELD, _REMOVED):
        return ListedJob(token, seen)
    if verdict := _verdict(ad, status):
        # Until HTCondor has stopped its processes, a job keeps its slot.
        stage = Stage.ENDING if "remotehost" in ad else Stage.ENDED
        seen = replace(seen, stage=stage, reason=verdict[0], detail=verdict[1])
        return ListedJob(token, seen, needs_cancel=status != _REMOVED)
    if status == _HELD:
        return ListedJob(token, replace(seen, reason=Reason.HELD, detail=ad.get("holdreason", "")))
    detail = ad.get("lastrejmatchreason", "").strip()
    return ListedJob(token, replace(seen, reason=Reason.QUEUED, detail=detail))


def unreadable_entry(ad: Ad) -> ListedJob | None:
    """Make the entry for an ad whose values make no sense, and show them in it."""
    values = " ".join(f"{key}={ad.get(key, 'undefined')}" for key in _DECISIVE)
    return garbled(f"{ad.get('jobbatchname', '')}: {values}")


def _completed(ad: Ad, seen: Observation) -> Observation:
    """Add the exit code or the signal of a job that HTCondor calls completed."""
    # ExitSignal and ExitCode can each be left from an earlier start.
    signal = number(ad, "exitsignal") if ad.get("exitbysignal") == "t" else None
    code = 128 + signal if signal else number(ad, "exitcode") if ad.get("exitbysignal") == "f" else None
    if code is None or code > 255:
        return replace(seen, stage=Stage.UNKNOWN, detail="it has no exit code")
    # A site's rules started it again, and the job script found its claim taken.
    if code == CLAIM_TAKEN and (number(ad, "numjobstarts") or 0) > 1:
        reason, detail = _limit(ad, "lasthold") or _eviction(ad)
        return replace(seen, reason=reason, detail=detail)
    return replace(
        seen, reason=Reason.ERROR if code else None, exit_code=code, signal=signal_name(signal or 0)
    )


def _verdict(ad: Ad, status: int) -> tuple[Reason, str] | None:
    """Say why a job that did not complete is over, or return None if it is not."""
    if status == _HELD:
        return _limit(ad, "hold")
    started = bool(number(ad, "numjobstarts"))
    if status == _IDLE:
        return (_limit(ad, "lasthold") or _eviction(ad)) if started else None
    if limit := _limit(ad, "lasthold") or _limit(ad, "hold"):
        return limit
    if started and number(ad, "lastjobstatus") == _IDLE:
        return _eviction(ad)
    words = ad.get("removereason", "")
    # Some sites' policies remove a job that is past a limit.
    by_policy = "condor_rm" not in words and "(by user" not in words and "evaluated to" not in words
    return (by_policy and _limit_named(words)) or Reason.CANCELLED, words


def _limit(ad: Ad, prefix: str) -> tuple[Reason, str] | None:
    """Return the limit that the present hold, or the last one, enforced."""
    words = ad.get(f"{prefix}reason", "")
    code, subcode = number(ad, f"{prefix}reasoncode"), number(ad, f"{prefix}reasonsubcode")
    reason = None
    if code in _DURATION_EXCEEDED or (code, subcode) == (_NODE_POLICY, _RUNTIME_SUBCODE):
        reason = Reason.DEADLINE_EXCEEDED
    elif (code, subcode) == (_NODE_POLICY, _MEMORY_SUBCODE):
        reason = Reason.OOM_KILLED
    elif code == _OUT_OF_RESOURCES:
        # Older releases give no subcode.
        about_disk = subcode == _DISK_SUBCODE or (subcode != _MEMORY_SUBCODE and "disk" in words.lower())
        reason = None if about_disk else Reason.OOM_KILLED
    elif code in _POLICIES and number(ad, "numjobstarts") and "evaluated to" not in words:
        reason = _limit_named(words)
    return (reason, words) if reason else None


def _limit_named(words: str) -> Reason | None:
    named = [reason for reason, topic in _TOPICS.items() if topic.search(words)]
    return named[0] if len(named) == 1 and _PAST.search(words) else None


def _eviction(ad: Ad) -> tuple[Reason, str]:
    reason = Reason.NODE_LOST if number(ad, "vacatereasoncode") == _RECONNECT_FAILED else Reason.PREEMPTED
    words = ad.get("vacatereason") or ad.get("lastholdreason")
    return reason, "evicted after it had started" + (f": {words}" if words else "")
