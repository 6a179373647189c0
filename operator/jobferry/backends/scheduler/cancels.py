"""What a batch backend remembers in order to cancel the right ids, and to know that their jobs have ended."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from jobferry import clock
from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import CANCEL_FAILED
from jobferry.jobscript.records import SEAL, Traces
from jobferry.lifecycle.evidence import NO_REPORT, Claim, Observation, Stage

# For this long after a command's end, its job may still be delivering outputs, and no site reuses its id.
_ID_LIFE = 6 * 3600


class Cancels:
    """Remembers, by token, which cancels were sent and what the latest poll showed."""

    def __init__(self) -> None:
        self._stages: dict[str, Stage] | None = None
        """From the latest poll, for the jobs that it did not show plainly. None if it failed."""
        self._usurped: Collection[str] = ()
        """The latest good listing showed another job under the id."""
        self._accepted: set[str] = set()
        self._signalled: set[str] = set()
        """A cancel was sent before the command had ended."""
        self._errors: dict[str, str] = {}

    @property
    def is_seeing(self) -> bool:
        """True if the latest poll succeeded."""
        return self._stages is not None

    def poll_failed(self) -> None:
        self._stages = None

    def polled(
        self, seen: dict[str, Observation], unplain: Collection[str], usurped: Collection[str]
    ) -> dict[str, Observation]:
        """Note a good poll, and return its observations with the error of any cancel that failed.

        `unplain` has the tokens that the listing did not settle, and `usurped` those whose id is now another
        job's.
        """
        self._stages, self._usurped = {token: seen[token].stage for token in unplain}, usurped
        self._accepted = {token for token in self._accepted if token in seen and not seen[token].is_live}
        self._signalled &= seen.keys()
        self._errors = {token: words for token, words in self._errors.items() if token in seen}
        failed = {token: words for token, words in self._errors.items() if seen[token].is_live}
        return seen | {token: replace(seen[token], detail=words) for token, words in failed.items()}

    def needs_recorded_id(self, token: str, traces: Traces) -> bool:
        """True if the job may be live although no listing says so. Its recorded id is then cancelled."""
        if token in self._usurped or token in self._accepted or ended_long_ago(traces):
            return False
        stage = Stage.UNKNOWN if self._stages is None else self._stages.get(token)
        # A listing can lack a job that has started and left no record, and its id is nobody else's.
        return stage is Stage.UNKNOWN or bool(
            stage is Stage.ABSENT and claimed_id(traces) and not traces.record
        )

    def sent(self, traces: Mapping[str, Traces], error: str) -> None:
        """Note that a cancel command has run for these attempts. Their folders were read before it."""
        self._signalled |= {token for token, found in traces.items() if not found.record}
        for token in traces:
            if error:
                self._errors[token] = f"{CANCEL_FAILED}: {error}"
            else:
                self._errors.pop(token, None)
                self._accepted.add(token)

    def end(self, token: str, traces: Traces) -> Observation | None:
        """Return the end of a cancelled attempt, if its folder and the cancel command's reply prove it."""
        # A record alone proves nothing, since the scheduler may have put the job back in the queue.
        if not (token in self._accepted or token in self._usurped or ended_long_ago(traces)):
            return None
        ended = Observation(stage=Stage.ENDED, native_state="cancelled by its id", reason=Reason.CANCELLED)
        if traces.holder == SEAL:
            # In a purged folder, a seal does not show that the command never started.
            return None if traces.bare else replace(ended, claim=Claim.SEALED)
        record = traces.record
        # The job script delivers the outputs after it has written the record.
        if record is None or (record.outputs and record.outputs.error == NO_REPORT):
            return None
        if not (record.interrupted_by or token in self._signalled):
            ended = Observation(stage=Stage.ENDED, native_state="before the cancel, by its own record")
        return replace(ended, native_id=traces.holder, claim=Claim.HELD, record=record)


def claimed_id(traces: Traces) -> str | None:
    """Return the id in the claim, if it begins with a digit.

    A job can write its own claim, and some cancel commands take a word such as "all".
    """
    return traces.holder if traces.holder and traces.holder[0].isdecimal() else None


def ended_long_ago(traces: Traces) -> bool:
    """True if the job ended so long ago that its id may be another job's by now."""
    finished = traces.record.finished if traces.record else None
    return finished is not None and clock.timestamp() - finished.timestamp() > _ID_LIFE
