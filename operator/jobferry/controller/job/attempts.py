"""Connects the live attempts in a job's status with the worker of their backend."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from jobferry.api import indexes
from jobferry.api.attempt import Attempt
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.backends.contract import Handle, Launch
from jobferry.dispatch.worker import BackendWorker
from jobferry.kube.cache import Key
from jobferry.kube.client import Object
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Evidence
from jobferry.plan.model import Plan


class LiveAttempts:
    """Has a worker track one job's live attempts, and hands it the lifecycle's actions."""

    __slots__ = ("_key", "_status", "_tokens", "_worker")

    def __init__(self, key: Key) -> None:
        self._key = key
        self._worker: BackendWorker | None = None
        self._tokens: tuple[Token, ...] = ()
        self._status = 0
        """A hash of the status that the worker's evidence goes with."""

    def track(
        self, job: BatchJob, body: Object, worker: BackendWorker | None, *, own_write: bool = False
    ) -> dict[Token, Evidence]:
        """Bring the worker in line with the job's status, and return the evidence by token."""
        # If another operator wrote the status, it may know more than this one does.
        status, before = hash(json.dumps(body.get("status"), sort_keys=True)), set(self._tokens)
        trusted = worker is self._worker and (own_write or status == self._status)
        live = {handle.token: handle for _, handle in live_attempts(job)} if worker else {}
        self._forget(before - live.keys() if trusted else before)
        self._tokens, self._worker, self._status = tuple(live), worker, status
        return {
            token: worker.track(self._key, handle, new=own_write and token not in before, own_write=own_write)
            for token, handle in live.items()
            if worker
        }

    def is_accepted(self, job: BatchJob) -> bool:
        """True if the backend has given the job's attempt an id, which the status may still lack."""
        attempt = job.status.live_attempt
        return bool(self._worker and attempt and self._worker.is_in_scheduler(attempt.token))

    def act(self, job: BatchJob, actions: Mapping[Token, Action], plan: Plan | None) -> None:
        """Hand the actions, which are by token, to the worker. Without a plan, nothing is submitted."""
        if not self._worker:
            return
        single = job.status.live_attempt
        if single and not (plan and actions.get(single.token) is Action.SUBMIT):
            self._worker.withhold(single.token)
        plans: dict[Token, Plan] = {}
        live = {one.token: (one, handle) for one, handle in live_attempts(job)} if actions and plan else {}
        for token, action in actions.items():
            if action is not Action.SUBMIT:
                self._worker.request(action, token)
            elif plan:
                (attempt, handle), batch = live[token], token.batch
                plans[batch] = plans.get(batch) or plan.for_attempt(attempt)
                self._worker.submit(Launch(handle=handle, plan=plans[batch]))

    def stop(self) -> None:
        """Have the worker forget all of the job's attempts. That cancels none of them."""
        self._forget(self._tokens)
        self._tokens = ()

    def _forget(self, tokens: Collection[Token]) -> None:
        for token in tokens:
            assert self._worker
            self._worker.forget(token)


def live_attempts(job: BatchJob) -> Iterator[tuple[Attempt, Handle]]:
    """Yield each attempt that may be queued or running, with the handle by which a backend finds it."""

    def handle(
        attempt: Attempt,
        submit_time: datetime | None,
        *,
        started: bool,
        native_id: str | None = None,
        index: int | None = None,
    ) -> Handle:
        return Handle(
            token=attempt.token,
            namespace=job.metadata.namespace,
            name=job.metadata.name,
            submission=attempt.submission,
            index=index,
            folder=attempt.placement.folder,
            native_id=native_id,
            instance=attempt.instance,
            submit_time=submit_time,
            time_limit=attempt.time_limit,
            withdrawing=bool(attempt.withdrawing) and not started,
            given_name=attempt.given_name,
            adopted=bool(attempt.adopted),
        )

    status = job.status
    if attempt := status.live_attempt:
        started = bool(status.start_time)
        yield attempt, handle(attempt, status.submit_time, started=started, native_id=status.native_id)
    if status.array:
        for batch in status.array.batches:
            members = iter(()) if batch.pack else indexes.members(batch.indexes)
            by_position = dict(enumerate(members))
            for position, attempt in batch.attempts(status.array.placement).items():
                started = bool(batch.started >> position & 1)
                own = handle(attempt, batch.submit_time, started=started, index=by_position.get(position))
                if batch.is_packed:
                    own = replace(own, tasks=batch.indexes, live=batch.live)
                yield attempt, replace(own, pack=batch.pack, slots=batch.slots or 0) if batch.pack else own
