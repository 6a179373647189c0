"""Works out the times of a schedule, which are called ticks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from jobferry.errors import Refusal

_WORDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# The latest tick is looked for in ever longer times, so a long outage costs no walk through all of it.
_LOOKING_BACK = [*(timedelta(hours=4**power) for power in range(8)), timedelta(days=50 * 366)]


@dataclass(frozen=True)
class Ticks:
    """A schedule in its time zone. It takes and gives times in UTC, where no hour is repeated."""

    expression: str
    zone: ZoneInfo

    @classmethod
    def of(cls, schedule: str, time_zone: str | None) -> "Ticks":
        """Read a schedule as a CronJob would. Raises `Refusal`, with the cause."""
        ticks = cls(_expression(schedule), _zone(time_zone or "UTC"))
        try:
            CronSim(ticks.expression, datetime.fromtimestamp(0, UTC))
        except CronSimError as error:
            why = (
                str(error)
                .lower()
                .replace("bad day-of-month", "bad day-of-month, or none of its months has it")
            )
            raise Refusal(f"spec.schedule {schedule!r} cannot be read: {why}") from error
        return ticks

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the ticks that are later than a moment."""
        local = CronSim(self.expression, moment.astimezone(self.zone))
        # From within a repeated hour, the library gives that hour's first pass.
        return (tick for one in local if (tick := one.astimezone(UTC)) > moment)

    def latest(self, since: datetime, now: datetime) -> datetime | None:
        """Return the last tick that is after `since` and not after `now`."""
        for span in _LOOKING_BACK:
            start = max(since, now - span)
            tick = max(takewhile(lambda one: one <= now, self.after(start)), default=None)
            if tick or start == since:
                return tick
        return None


def _expression(schedule: str) -> str:
    fields = _WORDS.get(schedule.strip(), schedule).replace("?", "*").split()
    if len(fields) != 5:
        raise Refusal(f"spec.schedule {schedule!r} is neither five fields nor one of {', '.join(_WORDS)}")
    # A CronJob takes */2 for a choice of days, so that either of the two kinds of day may match.
    for place, days in ((2, "1-31"), (4, "0-6")):
        fields[place] = re.sub(r"^\*(?=/(?!1$))", days, fields[place])
    return " ".join(fields)


def _zone(name: str) -> ZoneInfo:
    try:
        # These would follow the settings of whichever machine the operator runs on.
        if name.lower() in ("local", "localtime"):
            raise ZoneInfoNotFoundError
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise Refusal(f"spec.timeZone {name!r} is no time zone, such as Europe/Oslo") from error
