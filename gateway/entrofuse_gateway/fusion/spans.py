"""How long things take. Sensors age by the calendar, but long windows still need enough of them to judge by."""

from typing import NamedTuple

DAY = 86_400.0


class Spans(NamedTuple):
    """All in windows, but for the window's own length."""

    window_seconds: float
    settle: float  # until a calibration counts as the source's own
    mature: float  # until its past outweighs a doubtful reading
    relearn: float  # until a lasting change is accepted
    memory: float  # of a calibration, and of a silent source


def spans_for(window_seconds: float) -> Spans:
    day = DAY / window_seconds
    return Spans(
        window_seconds,
        settle=max(day, 100),
        mature=min(max(4 * day, 100), 2000),
        relearn=max(3 * day, 200),
        memory=max(14 * day, 500),
    )
