"""Keeps a job's live attempts in view of their poller, and passes it the lifecycle's actions."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.attempt import Attempt
from jobferry.api.job import BatchJob
from jobferry.backends.contract import Handle, Launch
from jobferry.backends.plan import Plan
from jobferry.cache import Key
from jobferry.controller.poller import Poller
from jobferry.kube import Object
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Evidence


@dataclass(frozen=True)
class Live:
    attempt: Attempt
    handle: Handle
    index: int | None = None


class Tracking:
    """For one job."""

    __slots__ = ("_key", "_poller", "_status", "_tokens")

    def __init__(self, key: Key) -> None:
        self._key = key
        self._poller: Poller | None = None
        self._tokens: tuple[str, ...] = ()
        self._status = 0
        """A hash of the status that the poller's evidence goes with."""

    def follow(
        self, job: BatchJob, body: Object, poller: Poller | None, *, own_write: bool = False
    ) -> dict[str, Evidence]:
        """What is known of each live attempt, by token."""
        # If another operator wrote the status, it may know more than this one does.
        status, before = hash(json.dumps(body.get("status"), sort_keys=True)), set(self._tokens)
        trusted = poller is self._poller and (own_write or status == self._status)
        live = {one.attempt.token: one for one in live_attempts(job)} if poller else {}
        self._forget(before - live.keys() if trusted else before)
        self._tokens, self._poller, self._status = tuple(live), poller, status
        return {
            token: poller.follow(
                self._key,
                one.handle,
                one.attempt.submission,
                new=own_write and token not in before,
                own_write=own_write,
            )
            for token, one in live.items()
            if poller
        }

    def is_accepted(self, job: BatchJob) -> bool:
        """Whether the backend has given its attempt an id, which the status may still lack."""
        attempt = job.status.live_attempt
        return bool(self._poller and attempt and self._poller.is_in_scheduler(attempt.token))

    def stop(self) -> None:
        self._forget(self._tokens)
        self._tokens = ()

    def act(self, job: BatchJob, actions: Mapping[str, Action], plan: Plan | None) -> None:
        if not self._poller:
            return
        attempt = job.status.live_attempt
        if attempt and not (plan and actions.get(attempt.token) is Action.SUBMIT):
            self._poller.pass_turn(attempt.token)
        plans: dict[str, Plan] = {}
        live = {one.attempt.token: one for one in live_attempts(job)} if actions and plan else {}
        for token, action in actions.items():
            if action is not Action.SUBMIT:
                self._poller.request(action, token)
            elif plan:
                one, batch = live[token], token.partition(".")[0]
                plans[batch] = plans.get(batch) or plan.for_attempt(one.attempt)
                self._poller.submit(
                    Launch(
                        handle=one.handle,
                        submission=one.attempt.submission,
                        plan=plans[batch],
                        index=one.index,
                    )
                )

    def _forget(self, tokens: Collection[str]) -> None:
        for token in tokens:
            assert self._poller
            self._poller.forget(token)


def live_attempts(job: BatchJob) -> Iterator[Live]:
    def handle(
        attempt: Attempt, native_id: str | None, submit_time: datetime | None, *, started: bool
    ) -> Handle:
        return Handle(
            token=attempt.token,
            namespace=job.metadata.namespace,
            name=job.metadata.name,
            folder=attempt.placement.folder,
            native_id=native_id,
            instance=attempt.instance,
            submit_time=submit_time,
            time_limit=attempt.time_limit,
            withdrawing=bool(attempt.withdrawing) and not started,
        )

    status = job.status
    if attempt := status.live_attempt:
        started = bool(status.start_time)
        yield Live(attempt, handle(attempt, status.native_id, status.submit_time, started=started))
    if status.array:
        for batch in status.array.batches:
            members = list(indexes.members(batch.indexes))
            for position, attempt in batch.attempts(status.array.placement).items():
                started = bool(batch.started >> position & 1)
                yield Live(
                    attempt, handle(attempt, None, batch.submit_time, started=started), members[position]
                )
