"""When a schedule ticks."""

import math
import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from msgspec import Struct

from queuety_async import values
from queuety_async.errors import InvalidJob

_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SHORTEST_INTERVAL = 0.01
# cronsim reads "sun" as 0, which can begin a range but not end one.
_TO_SUNDAY = re.compile(r"(?<=-)(?<!sun-)(?<!0-)sun", re.IGNORECASE)


class Timing(Struct, frozen=True):
    """A cron expression in a time zone, or every multiple of `every` seconds since the epoch."""

    cron: str | None
    every: float | None
    tz: str

    @classmethod
    def checked(cls, cron: object, every: object, tz: object) -> Timing:
        if (cron is None) == (every is None):
            raise InvalidJob("a schedule takes either cron= or every=")
        zone = str(getattr(tz, "key", tz))
        try:
            ZoneInfo(zone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise InvalidJob(f"tz must name a zone such as 'Europe/Paris', not {zone!r}") from None
        if cron is None:
            if (interval := values.seconds("every", every)) < _SHORTEST_INTERVAL:
                raise InvalidJob(f"every must be at least {_SHORTEST_INTERVAL} seconds")
            return cls(None, interval, zone)
        timing = cls(" ".join(str(cron).split()), None, zone)
        if len(timing._expression.split()) != 5:
            raise InvalidJob(f"cron {cron!r} must have five fields, or be {', '.join(_ALIASES)}")
        try:
            timing.next_after(datetime.now().timestamp())
        except CronSimError as error:
            raise InvalidJob(f"cron {cron!r} is not valid: {str(error).lower()}") from None
        except StopIteration:
            raise InvalidJob(f"cron {cron!r} names a time that never comes") from None
        return timing

    def next_after(self, moment: float) -> float:
        if self.every is not None:
            count = math.floor(moment / self.every) + 1
            return (count if count * self.every > moment else count + 1) * self.every
        ticks = CronSim(self._expression, datetime.fromtimestamp(moment, ZoneInfo(self.tz)))
        # In autumn's repeated hour the next wall-clock time can lie in the past.
        return next(tick.timestamp() for tick in ticks if tick.timestamp() > moment)

    def latest(self, after: float, until: float) -> float | None:
        """The last tick in (after, until], found without counting through all the others."""
        span = self.every or 60
        while (tick := self.next_after(max(after, until - span))) > until:
            if until - span <= after:
                return None
            span *= 4
        while (following := self.next_after(tick)) <= until:
            tick = following
        return tick

    @property
    def _expression(self) -> str:
        expression = _ALIASES.get(str(self.cron).lower(), str(self.cron))
        return _TO_SUNDAY.sub("7", expression)
