"""When a schedule is due: by an interval such as `10m`, or by a cron expression in a time zone."""

import datetime
import re
import zoneinfo
from collections.abc import Mapping

from pillion.errors import PillionError

_INTERVAL = re.compile(r"([1-9]\d{0,5})([smhd])", re.ASCII)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def interval(when: str) -> int | None:
    """The seconds in an interval, or None if `when` is not one."""
    found = _INTERVAL.fullmatch(when)
    if not found:
        return None
    return int(found[1]) * _SECONDS[found[2]]


def next_time(when: str, zone: str, after: float) -> float:
    from cronsim import CronSim, CronSimError

    start = datetime.datetime.fromtimestamp(after, _zone(zone))
    if seconds := interval(when):
        return after + seconds
    try:
        if len(when.split()) != 5:
            raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
        return next(CronSim(when, start)).timestamp()
    except (CronSimError, StopIteration) as error:
        why = str(error).lower() or "that day never comes"
        raise PillionError(f"{when!r} is neither an interval, such as 10m, nor a cron expression: {why}.") from None


def local_zone(environment: Mapping[str, str]) -> str:
    import tzlocal

    named = environment.get("TZ", "").removeprefix(":")
    if named in zoneinfo.available_timezones():
        return named
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        raise PillionError("this machine's time zone has no name. Set TZ, to one such as Europe/Paris.") from None


def shown(moment: float, zone: str) -> str:
    return f"{datetime.datetime.fromtimestamp(moment, _zone(zone)):%a %Y-%m-%d %H:%M} {zone}"


def _zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise PillionError(f"there is no time zone called {name!r}. Name one such as Europe/Paris.") from None
