"""Reads stored windows back as rows, one for each channel of each window."""

import heapq
import sqlite3
from collections.abc import Iterator
from itertools import groupby

from entrofuse_models.spreadsheet import as_text
from entrofuse_wire.messages import unpack_window
from entrofuse_wire.times import iso_time

COLUMNS = (
    *("time", "seconds", "zone", "node", "boot", "seq", "sensor", "channel"),
    *("count", "mean", "std", "min", "max", "entropy", "state", "model", "label", "annotation"),
)
UNKNOWN_TIME = "unknown_time"


def window_rows(database: sqlite3.Connection) -> Iterator[tuple[object, ...]]:
    """By zone, then by time. A state is the node's own, or else what the gateway saw wrong at the time."""
    changes = database.execute(
        "SELECT zone, time, 0, node, sensor, channel, state FROM changes WHERE channel IS NOT NULL "
        "ORDER BY zone, time, id"
    )
    windows = database.execute("SELECT zone, slot, 1, node, boot, packed FROM windows ORDER BY zone, slot")
    for zone, events in groupby(heapq.merge(changes, windows, key=lambda row: row[:3]), key=lambda row: row[0]):
        verdicts: dict[tuple[str, str, str], str] = {}
        for _, _, is_window, node, *rest in events:
            if not is_window:
                # Late backlog disproves silence.
                verdicts[node, rest[0], rest[1]] = "ok" if rest[2] == "silent" else rest[2]
                continue
            window = unpack_window(rest[1])
            head = iso_time(window.time.timestamp()), f"{window.seconds:.10g}", *map(as_text, (zone, node, rest[0]))
            tail = as_text(window.model or ""), as_text("" if window.label is None else str(window.label)), ""
            for sensor, channels in window.sensors.items():
                for channel, r in channels.items():
                    state = verdicts.get((node, sensor, channel), "ok") if r.state == "ok" else r.state
                    state = UNKNOWN_TIME if window.clock == "unknown" else as_text(state)
                    numbers = r.count, r.mean, r.std, r.min, r.max, r.entropy
                    yield *head, window.seq, as_text(sensor), as_text(channel), *numbers, state, *tail
