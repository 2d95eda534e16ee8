"""Reads what a request asks for. Anything wrong is a `ValueError` that says what would be right."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from entrofuse_wire.times import parse_duration

LONGEST_SPAN = 20 * 366 * 86400
LATEST_TIME = 1e11


class NewAnnotation(msgspec.Struct, forbid_unknown_fields=True):
    zone: str
    start: str
    end: str
    label: str
    id: int | None = None


def time_of(name: str, text: str) -> float:
    try:
        time = datetime.fromisoformat(text.upper())
        if time.tzinfo and 0 <= time.timestamp() < LATEST_TIME:
            return time.timestamp()
    except ValueError:
        pass
    raise ValueError(f"'{name}' must be a time since 1970 with its zone, such as 2026-03-01T12:00:00Z")


def span_of(given: Mapping[str, str], now: float, default: str) -> tuple[float, float]:
    """From `start` and `end`, or from `last`, a duration that leads up to `end`."""
    if "start" in given and "last" in given:
        raise ValueError("give 'start' or 'last', not both")
    end = time_of("end", given["end"]) if "end" in given else now
    if "start" in given:
        start = time_of("start", given["start"])
    else:
        start = max(end - parse_duration(given.get("last", default)).total_seconds(), 0)
    if not 0 < end - start <= LONGEST_SPAN:
        raise ValueError("the end must come after the start, by at most 20 years")
    return start, end


def check_names(given: Mapping[str, object], required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    """A misspelt parameter would otherwise give a plausible answer to another question."""
    for name, value in given.items():
        if name not in required + optional:
            raise ValueError(f"unknown parameter {name!r}; this takes {', '.join(required + optional) or 'none'}")
        if not isinstance(value, str):
            raise ValueError(f"'{name}' is given twice")
    for name in required:
        if name not in given:
            raise ValueError(f"'{name}' is missing")
