"""How durations and times are written, everywhere."""

import re
from datetime import UTC, datetime, timedelta

DURATION_FORM = "a duration such as 500ms, 10s, 10m, 1h or 1d"

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"\s*(\d{{1,8}}(?:\.\d+)?)\s*({'|'.join(_UNIT_SECONDS)})\s*", re.IGNORECASE)


def parse_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not {DURATION_FORM}")
    return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2].lower()])


def iso_time(seconds: float) -> str:
    """Write Unix time in ISO 8601 UTC, with milliseconds only where there are some."""
    moment = datetime.fromtimestamp(round(seconds, 3), UTC)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds").replace("+00:00", "Z")
