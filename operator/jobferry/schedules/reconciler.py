"""Makes one job for each tick of a CronBatchJob.

A job is created suspended, the schedule's status then records its UID, and only then may it start. Its name
keeps a second job from existing beside it, and the UID keeps a late one from running after it has gone.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from jobferry import clock
from jobferry.api import names
from jobferry.api.meta import Metadata
from jobferry.api.schedule import CronBatchJob, ScheduleStatus
from jobferry.api.status import Phase
from jobferry.errors import Refusal
from jobferry.kube.cache import Key, key_of
from jobferry.kube.caches import Caches
from jobferry.kube.client import JOBS, Api, ApiError, Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.lifecycle.conditions import condition
from jobferry.schedules import jobs
from jobferry.schedules.jobs import Member
from jobferry.schedules.ticks import Ticks

_ACTIVE_SHOWN = 100
_AFTER_REFUSAL = _WHILE_NEEDED = 30
# Timers go by the steady clock, from which the time of day can move away.
_LONGEST_SLEEP = 3600
_INVALID, _REFUSED = "InvalidSchedule", "FailedCreate"


class _Verdict(NamedTuple):
    """The reason and the message of the Ready condition."""

    reason: str
    message: str


class ScheduleReconciler:
    """Brings a CronBatchJob a step further at each tick, and whenever it or one of its jobs changes."""

    def __init__(self, api: Api, caches: Caches, writer: Writer, is_needed: Callable[[Key], bool]) -> None:
        """`is_needed` says of a job whether another may still read it."""
        self._api, self._caches, self._writer, self._is_needed = api, caches, writer, is_needed
        self._refusals: dict[Key, tuple[Object, float, str]] = {}
        """The job that was last refused, when it may be tried again, and why it was."""
        self.queue = WorkQueue(names.SCHEDULE, self._reconcile)
        self._members: dict[Key, dict[str, Member]] = defaultdict(dict)
        self._schedule_of: dict[Key, Key] = {}
        self._succeeded: dict[Key, datetime] = {}
        """A job's time to live can remove it before its schedule is reconciled."""
        caches.schedules.listeners.append(lambda key, _: self.queue.add(key))
        caches.jobs.listeners.append(self._job_changed)

    def _job_changed(self, key: Key, body: Object) -> None:
        if earlier := self._schedule_of.pop(key, None):
            del self._members[earlier][key[1]]
            if not self._members[earlier]:
                del self._members[earlier]
            self.queue.add(earlier)
        name = body["metadata"].get("labels", {}).get(names.SCHEDULE_LABEL)
        if name and self._caches.jobs.version(key):
            schedule = self._schedule_of[key] = key[0], name
            member = self._members[schedule][key[1]] = Member.of(body)
            if member.result == Phase.SUCCEEDED and member.finished:
                self._succeeded[schedule] = max(
                    member.finished, self._succeeded.get(schedule, member.finished)
                )
            self.queue.add(schedule)

    def _jobs_of(self, key: Key) -> list[Member]:
        return sorted(self._members.get(key, {}).values(), key=lambda one: (one.created, one.name))

    async def _reconcile(self, key: Key) -> None:
        body = self._caches.schedules.get(key)
        if not body or "deletionTimestamp" in body["metadata"]:
            self._succeeded.pop(key, None)
            self._refusals.pop(key, None)
            return self.queue.forget(key)
        schedule, now = CronBatchJob.model_validate(body), clock.now()
        await self._open_gate(schedule, body)
        try:
            ticks = Ticks.of(schedule.spec.schedule, schedule.spec.time_zone)
        except Refusal as refusal:
            status, verdict = schedule.status.but(next_schedule_time=None), _Verdict(_INVALID, str(refusal))
        else:
            status, verdict = await self._tick(
                schedule.but(status=_followed(schedule, ticks, now)), body, ticks, now
            )
        status = self._completed(schedule, status, verdict, now)
        if status != schedule.status:
            # The write comes back as a change, and the next reconcile acts on what it has recorded.
            if await self._writer.status(self._caches.schedules, body, status.to_json()):
                self._announce(schedule, status, verdict)
        else:
            await self._trim_history(schedule)
        if verdict.reason == _REFUSED:
            self.queue.add_later(key, _AFTER_REFUSAL)
        if status.next_schedule_time:
            self.queue.add_later(key, min(clock.seconds_until(status.next_schedule_time), _LONGEST_SLEEP))
        return None

    async def _tick(
        self, schedule: CronBatchJob, body: Object, ticks: Ticks, now: datetime
    ) -> tuple[ScheduleStatus, _Verdict]:
        """Make the job of the latest tick if that is due and allowed, and return the status to record."""
        spec, status = schedule.spec, schedule.status
        if spec.suspend:
            return status.but(next_schedule_time=None), _Verdict("Suspended", "It makes no further jobs")
        following = next(ticks.after(max(now, _settled(schedule))), None)
        if not following:
            return status.but(next_schedule_time=None), _Verdict(
                _INVALID, "spec.schedule names no day to come"
            )
        status, tick = status.but(next_schedule_time=following), ticks.latest(_settled(schedule), now)
        others = _unfinished(self._jobs_of(key_of(body)))
        stuck = next((f". Job {one.name} cannot start: {one.obstacle}" for one in others if one.obstacle), "")
        usual = _Verdict(
            "Scheduled", f"The next job is due at {following.astimezone(ticks.zone).isoformat()}{stuck}"
        )
        if not tick:
            waits = others and any(one.gated_for for one in self._jobs_of(key_of(body)))
            if not waits:
                return status, usual
            reason = "Replacing" if spec.concurrency_policy == "Replace" else "Waiting"
            return status, _Verdict(reason, f"The new job waits for {others[0].name} to end{stuck}")
        local, deadline = tick.astimezone(ticks.zone), spec.starting_deadline_seconds
        if deadline is not None and (now - tick).total_seconds() > deadline:
            why = f"The tick at {local.isoformat()} gets no job, since startingDeadlineSeconds has passed"
            self._writer.event(names.SCHEDULE, schedule.metadata, "MissedSchedule", why, warning=True)
            return status.but(settled_until=tick), usual
        wanted = jobs.gated(body, local)
        others = [one for one in others if one.name != wanted["metadata"]["name"]]
        if others and spec.concurrency_policy == "Forbid":
            if deadline is not None:
                self.queue.add_later(key_of(body), deadline + 1 - (now - tick).total_seconds())
            why = (
                f"The job for {local.isoformat()} waits for {others[0].name}, as concurrencyPolicy is Forbid"
            )
            return status, _Verdict("Waiting", why + stuck)
        try:
            uid = await self._create_patiently(key_of(body), wanted)
        except Refusal as refusal:
            return status, _Verdict(_REFUSED, f"The job for {local.isoformat()} was refused: {refusal}")
        if (first := next(ticks.after(_settled(schedule)))) < tick:
            why = f"A later tick has overtaken those from {first.astimezone(ticks.zone).isoformat()} on"
            self._writer.event(names.SCHEDULE, schedule.metadata, "MissedSchedule", why, warning=True)
        return status.but(settled_until=tick, last_schedule_time=tick, last_job_uid=uid), usual

    async def _create_patiently(self, key: Key, job: Object) -> str:
        """Raises `Refusal`, and then pauses. Otherwise each new wording of it would bring a new try."""
        refused, until, why = self._refusals.get(key, ({}, 0, ""))
        if refused == job and clock.monotonic() < until:
            raise Refusal(why)
        try:
            return await self._create(key[0], job)
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            self._refusals[key] = job, clock.monotonic() + _AFTER_REFUSAL - 1, str(error)
            raise Refusal(str(error)) from error

    async def _create(self, namespace: str, job: Object) -> str:
        """Create a tick's job unless it exists, and return its UID."""
        stored = await self._api.create_once(JOBS, namespace, job)
        if names.SCHEDULE_LABEL not in stored["metadata"].get("labels", {}):
            raise ApiError(403, f"a job of no schedule is named {job['metadata']['name']}")
        self._caches.jobs.put(stored)
        return str(stored["metadata"]["uid"])

    async def _open_gate(self, schedule: CronBatchJob, body: Object) -> None:
        """Let the job that the status has recorded start, and delete the gated ones that never will."""
        namespace, members = schedule.metadata.namespace, self._jobs_of(key_of(body))
        policy = schedule.spec.concurrency_policy
        earlier = [] if policy == "Allow" else _unfinished(members)
        for job in members:
            if not job.gated_for or job.is_deleted:
                continue
            if job.uid != schedule.status.last_job_uid:
                if job.gated_for <= _settled(schedule):
                    await self._delete(namespace, job)
            elif not earlier:
                await self._patch(namespace, job, jobs.ungating(body, job))
            elif policy == "Replace":
                for other in (one for one in earlier if not (one.is_cancelled or one.is_deleted)):
                    await self._patch(
                        namespace, other, {"metadata": {"uid": other.uid}, "spec": {"cancel": True}}
                    )
                    why = f"It cancels {other.name}, as concurrencyPolicy is Replace"
                    self._writer.event(names.SCHEDULE, schedule.metadata, "Replaced", why)
                    own = Metadata(namespace=namespace, name=other.name, uid=other.uid)
                    why = f"Its schedule cancels it for {job.name}, as concurrencyPolicy is Replace"
                    self._writer.event(names.JOB, own, "Replaced", why)

    async def _trim_history(self, schedule: CronBatchJob) -> None:
        """Delete those of its own jobs that ended first, past the limits, once no other job needs them."""
        spec, metadata = schedule.spec, schedule.metadata
        members = self._jobs_of((metadata.namespace, metadata.name))
        own = [one for one in members if metadata.uid in one.owners and not one.is_deleted]
        own.sort(key=lambda one: one.finished.timestamp() if one.finished else 0)
        limits = {
            Phase.SUCCEEDED: spec.successful_jobs_history_limit,
            Phase.FAILED: spec.failed_jobs_history_limit,
        }
        for result, limit in limits.items():
            for job in [one for one in reversed(own) if one.result == result][limit:]:
                if self._is_needed((metadata.namespace, job.name)):
                    self.queue.add_later((metadata.namespace, metadata.name), _WHILE_NEEDED)
                else:
                    await self._delete(metadata.namespace, job)

    async def _patch(self, namespace: str, job: Member, patch: Object) -> None:
        if stored := await self._api.merge(JOBS.path(namespace, job.name), patch):
            self._caches.jobs.put(stored)

    async def _delete(self, namespace: str, job: Member) -> None:
        """Delete a job, unless it has changed since it was seen."""
        await self._api.delete(
            JOBS.path(namespace, job.name), {"uid": job.uid, "resourceVersion": job.version}
        )

    def _completed(
        self, schedule: CronBatchJob, status: ScheduleStatus, verdict: _Verdict, now: datetime
    ) -> ScheduleStatus:
        """Add to a status what its jobs show, and its conditions."""
        metadata = schedule.metadata
        key = metadata.namespace, metadata.name
        states = {"Ready": verdict.reason not in (_INVALID, _REFUSED)}
        states |= {"Stalled": True} if verdict.reason == _INVALID else {}
        earlier, generation = schedule.status.conditions, metadata.generation
        successes = filter(None, [status.last_successful_time, self._succeeded.get(key)])
        return status.but(
            observed_generation=generation,
            conditions=[
                condition(kind, holds, *verdict, earlier=earlier, generation=generation, now=now)
                for kind, holds in states.items()
            ],
            active=[one.name for one in self._jobs_of(key) if not one.result][:_ACTIVE_SHOWN] or None,
            last_successful_time=max(successes, default=None),
        )

    def _announce(self, schedule: CronBatchJob, status: ScheduleStatus, verdict: _Verdict) -> None:
        before, metadata = schedule.status, schedule.metadata
        for job in self._jobs_of((metadata.namespace, metadata.name)):
            if job.uid == status.last_job_uid != before.last_job_uid:
                self._writer.event(names.SCHEDULE, metadata, "SuccessfulCreate", f"It has made {job.name}")
        is_news = verdict.reason not in (one.reason for one in before.conditions)
        if is_news and verdict.reason in (_INVALID, _REFUSED, "Waiting"):
            self._writer.event(names.SCHEDULE, metadata, *verdict, warning=verdict.reason != "Waiting")


def _unfinished(members: Sequence[Member]) -> list[Member]:
    """Return the jobs that may be queued or running. One that is being deleted may still be."""
    return [one for one in members if not (one.result or one.gated_for)]


def _settled(schedule: CronBatchJob) -> datetime:
    """Return the time up to which no tick gets a job. An earlier cluster may have run the older ones."""
    return max(filter(None, [schedule.metadata.creation_timestamp, schedule.status.settled_until]))


def _followed(schedule: CronBatchJob, ticks: Ticks, now: datetime) -> ScheduleStatus:
    """Note the schedule in the status. An edit must not make a job for a time that has passed."""
    status, text, since = schedule.status, f"{ticks.zone.key} {ticks.expression}", _settled(schedule)
    if status.followed and status.followed != text:
        zone, _, expression = status.followed.partition(" ")
        due = ticks.latest(since, now)
        if due and due != Ticks.of(expression, zone).latest(since, now):
            status = status.but(settled_until=due)
    # The times at which it could not be read were no ticks.
    elif not status.followed and status.conditions:
        status = status.but(settled_until=now)
    return status.but(followed=text)
