"""Holds the ledger's commands against the statuses."""

import itertools
from typing import NamedTuple

from tests.soak.ledger import Task

TWICE, FALSE_SUCCESS, WRONG_CODE = "run twice", "false success", "wrong exit code"
WRONG_REASON, MIXED = "wrong reason", "two versions in one run"
_NEVER_RAN = ("Rejected", "StartError")
_OF_A_FAULT = ("Lost", "NodeLost", "Preempted", "Cancelled", "StagingFailed")


class Finding(NamedTuple):
    kind: str
    name: str | None
    """The job's."""
    evidence: str


class Shown(NamedTuple):
    name: str
    version: int
    status: dict
    stopped: bool
    """It had been cancelled or deleted by then."""
    ledger_size: int

    def attempts(self, plan, stamp):
        """Each task with the attempt that the status is about, if it is about the run with this stamp."""
        number = self.status.get("attempt", {}).get("number") if plan.tasks == 1 else 1
        return [(Task(self.name, stamp, index), number) for index in range(plan.tasks)]

    def finding(self, kind, plan):
        status = self.status
        said = f"{status['reason']} {status['exitCode']} {status.get('results', '')} {status['message']}"
        return Finding(kind, self.name, f"version {self.version}, {plan}: {said}")


def findings(ledger, plans, results):
    """`results` has every result that a status ever showed."""
    for task, attempts in ledger.starts.items():
        if not _were_due(task, attempts, plans[task.name], ledger):
            yield Finding(TWICE, task.name, f"{task} started as attempts {attempts}, {plans[task.name]}")
    for (name, stamp), values in ledger.settings.items():
        if len(values) > 1:
            yield Finding(MIXED, name, f"the run {stamp} got {sorted(values)}")
    for shown in results:
        plan = plans[shown.name]
        kinds = [_fault_in(shown, plan, ledger, stamp) for stamp in ledger.stamps(shown.name, shown.version)]
        if all(kinds):
            yield shown.finding(kinds[-1], plan)


def _were_due(task, attempts, plan, ledger):
    if len(set(attempts)) < len(attempts) or len(attempts) > (1 + plan.retries) * (1 + plan.edits):
        return False
    followed = [ledger.code(task, attempt) for attempt, _ in itertools.pairwise(attempts)]
    return bool(plan.harmed_by) or all(code and (plan.edits or code == 42) for code in followed)


def _fault_in(shown, plan, ledger, stamp):
    status, attempts = shown.status, shown.attempts(plan, stamp)
    reason, code = status["reason"], status["exitCode"]
    codes = [ledger.code(task, number, shown.ledger_size) for task, number in attempts]
    if status["phase"] == "Succeeded":
        return FALSE_SUCCESS if set(codes) != {0} else WRONG_CODE if code else None
    if not code:
        return WRONG_CODE
    if reason == "DependencyFailed":
        return None if plan.upstream else WRONG_REASON
    if reason in _NEVER_RAN:
        ran = all(ledger.had_started(task, number, shown.ledger_size) for task, number in attempts)
        return WRONG_REASON if ran or not (plan.harmed_by or shown.stopped) else None
    if not (plan.harmed_by or shown.stopped):
        lowest_failed = next((own for own in codes if own != 0), None)
        return WRONG_CODE if code != lowest_failed else None if reason == "Error" else WRONG_REASON
    # A job that is stopped after an edit ends with the code of the version that was running.
    stamps = [old for version in range(1, shown.version) for old in ledger.stamps(shown.name, version)]
    earlier = [task for old in stamps if shown.stopped for task, _ in shown.attempts(plan, old)]
    codes += [ledger.code(task, number) for task in earlier for number in ledger.starts.get(task, [])]
    # Besides its own code, a command can only have been killed, or have left none.
    if code not in codes and code <= 128:
        return WRONG_CODE
    return None if reason in ("Error", *(_OF_A_FAULT if plan.harmed_by else ["Cancelled"])) else WRONG_REASON
