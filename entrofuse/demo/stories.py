"""What the demo's sensors measure: simulated air with faults, or users' recordings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from entrofuse_models.tables import Recording

MOMENTS_PER_WINDOW = 20
REPLAYED_PER_WINDOW = 6
TRAINING_ROWS = 300
MAX_MODEL_INPUTS = 4

Values = dict[str, float]


class Moment(NamedTuple):
    readings: dict[str, Values]  # by node
    truth: float | None = None  # of the lead channel
    caption: str = ""


@dataclass(frozen=True)
class Story:
    about: str
    nodes: list[str]
    sensors: dict[str, tuple[str, list[str]]]  # by name: the type, and the channels that it carries
    lead: str  # the channel on show
    per_window: int
    moments: Iterator[Moment]
    examples: dict[str, NDArray[np.float64]]  # columns to train on


class Fault(NamedTuple):
    node: str
    kind: str
    start: int  # in windows, within each round
    end: int
    caption: str


NODES = {"north": (1.0, 0.0), "east": (1.06, -0.5), "south": (0.95, 0.8)}  # gain and offset, as real units differ
ROUND = 120
FAULTS = (
    Fault("east", "stuck", 15, 45, "east's dust sensor has frozen"),
    Fault("south", "high", 70, 100, "a spider has moved into south's dust sensor, which now reads high"),
)


def simulated() -> Story:
    rng = np.random.default_rng(0)
    past = [_air(window) for window in rng.uniform(0, 10 * ROUND, TRAINING_ROWS)]
    return Story(
        about="SIMULATED signals, sped up: each second stands for ten minutes",
        nodes=list(NODES),
        sensors={"dust": ("pms5003", ["pm1", "pm2_5", "pm10"]), "board": ("lines", ["temperature", "humidity"])},
        lead="pm2_5",
        per_window=MOMENTS_PER_WINDOW,
        moments=_simulated_moments(rng),
        examples={name: np.array([air[name] for air in past]) for name in ("pm2_5", "pm10", "temperature", "humidity")},
    )


def _air(window: float) -> Values:
    day = math.sin(2 * math.pi * window / 144)
    dust = 34 - 16 * math.cos(2 * math.pi * window / 75) + 4 * math.sin(2 * math.pi * window / 23)
    return {
        "pm1": 0.7 * dust,
        "pm2_5": dust,
        "pm10": 1.3 * dust,
        "temperature": 21 + 5 * day,
        "humidity": 55 - 15 * day,
    }


def _simulated_moments(rng: np.random.Generator) -> Iterator[Moment]:
    readings: dict[str, Values] = {}
    for step in count():
        window = step / MOMENTS_PER_WINDOW
        air, before, readings = _air(window), readings, {}
        fault = next((fault for fault in FAULTS if fault.start <= window % ROUND < fault.end), None)
        for node, (gain, offset) in NODES.items():
            dust = {name: air[name] * gain + offset + rng.normal(0, 1.5) for name in ("pm1", "pm2_5", "pm10")}
            if fault and fault.node == node:
                dust = {name: before[node][name] if fault.kind == "stuck" else dust[name] + 45 for name in dust}
            climate = {
                name: round(air[name] + offset / 4 + rng.normal(0, 0.2), 2) for name in ("temperature", "humidity")
            }
            readings[node] = dust | climate
        yield Moment(readings, air["pm2_5"], fault.caption if fault else "all sensors are sound")


def replayed(names: Sequence[str], recordings: Sequence[Recording]) -> Story:
    """One node for each recording. They keep step by their own times, and stretches that none covers are skipped."""
    channels = list(dict.fromkeys(channel for recording in recordings for channel in recording.channels))
    shared = [channel for channel in channels if all(channel in recording.channels for recording in recordings)]
    if not shared:
        raise ValueError("the recordings have no channel in common; --channel COLUMN=CHANNEL can give them one")
    lead = "pm2_5" if "pm2_5" in shared else shared[0]
    inputs = list(islice(dict.fromkeys([lead, *shared]), MAX_MODEL_INPUTS))
    pooled = np.concatenate([r.values[:, [r.channels.index(name) for name in inputs]] for r in recordings])
    pooled = np.random.default_rng(0).permutation(pooled[np.isfinite(pooled).all(axis=1)])[:TRAINING_ROWS]
    steps = np.concatenate([np.diff(np.unique(recording.time)) for recording in recordings])
    if len(pooled) < 30 or not len(steps):
        raise ValueError(f"the demo needs at least 30 rows, at different times, that have all of {', '.join(inputs)}")
    step = float(np.median(steps))
    return Story(
        about=f"RECORDINGS, sped up: each second stands for {step * REPLAYED_PER_WINDOW:g} s",
        nodes=list(names),
        sensors={"board": ("lines", channels)},
        lead=lead,
        per_window=REPLAYED_PER_WINDOW,
        moments=_replayed_moments(names, recordings, step),
        examples=dict(zip(inputs, pooled.T, strict=True)),
    )


def _replayed_moments(names: Sequence[str], recordings: Sequence[Recording], step: float) -> Iterator[Moment]:
    ticks = [np.round(recording.time / step) for recording in recordings]
    for tick in np.unique(np.concatenate(ticks)):
        readings = {}
        for name, recording, own in zip(names, recordings, ticks, strict=True):
            if (row := np.searchsorted(own, tick)) < len(own) and own[row] == tick:
                readings[name] = dict(zip(recording.channels, recording.values[row].tolist(), strict=True))
        yield Moment(readings, caption=f"playing {np.datetime64(round(tick * step), 's')}Z")
