"""Holds what each job that Succeeded has read and delivered against the ledger, and what is left on disk."""

from pathlib import Path

from tests.soak.checker import Finding
from tests.soak.ledger import NO_SPACE, Task

WRONG_INPUT, STALE, UNDELIVERED = "wrong input", "stale", "output not delivered"
WRONG_RESULT, REPLACED, LOST = "wrong result", "replaced by a failure", "files lost"


def findings(ledger, plans, results, final, roots):
    """`final` has each job's last status by name. `roots` are the folders that hold the sites' files."""
    successes = [shown for shown in results if shown.status["phase"] == "Succeeded"]
    for shown in successes:
        plan = plans[shown.name]
        runs = (shown.attempts(plan, stamp) for stamp in ledger.stamps(shown.name, shown.version))
        # Where no run has succeeded, that is the other checker's finding.
        good = [run for run in runs if all(ledger.code(*one, shown.ledger_size) == 0 for one in run)]
        kinds = min((_faults_in(shown, run, plans, ledger) for run in good), key=len, default=())
        yield from (shown.finding(kind, plan) for kind in sorted(kinds))
    yield from _stale(ledger, plans, final)
    for name, uploads in ledger.uploads.items():
        if any(one.fate == "replacing" and not one.content.endswith(",0") for one in uploads):
            yield Finding(REPLACED, name, str(uploads))
    yield from _lost(ledger, plans, {shown.name for shown in successes}, roots)


def _faults_in(shown, run, plans, ledger):
    plan, kinds = plans[shown.name], set()
    uploads = (one for one in ledger.uploads.get(shown.name, ()) if one.size <= shown.ledger_size)
    delivered = {one.content for one in uploads if one.fate != "refused"}
    for task, attempt in run:
        if plan.upstream and not _read_one_whole_run(task, attempt, plans, ledger):
            kinds.add(WRONG_INPUT)
        if plan.delivers and task.output(attempt) not in delivered:
            kinds.add(UNDELIVERED)
        if plan.has_result and shown.status.get("results") != {"out": task.output(attempt)}:
            kinds.add(WRONG_RESULT)
    return kinds


def _read_one_whole_run(task, attempt, plans, ledger):
    """True if the command found, to its end, the file of a success for each task of one upstream run."""
    name, read = plans[task.name].upstream, ledger.ends[task, attempt].read
    # A site's purge can take files from under a reader, which nothing can prevent.
    if "purged" in plans[name].harmed_by:
        return True
    sources = [Task(name, task.stamp.partition(".")[2], index) for index in range(plans[name].tasks)]
    made = [
        {one.output(n) for n in ledger.starts.get(one, ()) if ledger.code(one, n) == 0} for one in sources
    ]
    return len(read) == len(made) and all(line in lines for line, lines in zip(read, made, strict=True))


def _stale(ledger, plans, final):
    """Where a job and its upstream job have both Succeeded in the end, it must have read that very run."""
    good = {name for name, status in final.items() if status.get("phase") == "Succeeded"}
    for name in sorted(good):
        plan = plans[name]
        if plan.upstream not in good or "purged" in plans[plan.upstream].harmed_by:
            continue
        wanted = f"{plan.version}.{_stamp(final[plan.upstream]) or plans[plan.upstream].version}"
        tasks = [Task(name, wanted, index) for index in range(plan.tasks)]
        ran = all(0 in [ledger.code(task, n) for n in ledger.starts.get(task, ())] for task in tasks)
        if not ran or _stamp(final[name]) not in (None, wanted):
            yield Finding(STALE, name, f"its result is not that of the run {wanted}, {plan}")


def _stamp(status):
    """The stamp in a job's result. An array has none."""
    return next(iter(status.get("results", {}).get("out", "").split(",")[1:]), None)


def _lost(ledger, plans, succeeded, roots):
    """A command's file must still be there, unless it was to go with its job and is not the only copy."""
    for (task, attempt), end in ledger.ends.items():
        plan, file = plans[task.name], Path(end.folder, "out")
        refused = any(
            (one.fate, one.content) == ("refused", task.output(attempt))
            for one in ledger.uploads.get(task.name, ())
        )
        may_go = plan.deletion_policy == "Delete" and (plan.deleted or plan.ttl is not None)
        excused = "purged" in plan.harmed_by or end.code == NO_SPACE
        if excused or (may_go and (task.name in succeeded or not refused)):
            continue
        if any(file.is_relative_to(root) for root in roots) and not file.exists():
            yield Finding(LOST, task.name, f"{file} is gone, {plan}")
