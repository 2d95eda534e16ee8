"""One zone's fusion."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median
from typing import Self

import msgspec

from entrofuse_gateway.fusion.records import Change, Fused, Reading, Slot, Source


class ZoneFusion:
    def __init__(self, window_seconds: float) -> None:
        self._states: dict[Source, str] = {}

    def step(self, time: float, readings: Mapping[Source, Reading]) -> Slot:
        states = dict.fromkeys(self._states, "silent") | {source: each.state for source, each in readings.items()}
        changes = [Change(s, state, "says its node") for s, state in states.items() if state != self._states.get(s, "ok")]
        self._states = states
        return self.revisit(time, readings)._replace(changes=changes)

    def revisit(self, time: float, readings: Mapping[Source, Reading]) -> Slot:
        groups = defaultdict(list)
        for source, reading in readings.items():
            if reading.count:
                groups[source.channel].append(source)
        channels = {}
        for channel, sources in groups.items():
            healthy = [source for source in sources if readings[source].state == "ok"]
            used = healthy or sources
            count, mean, std, low, high, entropy = (
                median(getattr(readings[source], name) for source in used)
                for name in ("count", "mean", "std", "min", "max", "entropy")
            )
            state = "ok" if healthy else "unreliable"
            channels[channel] = Fused(mean, mean - std, mean + std, used, state, count, std, low, high, entropy)
        return Slot(channels, [], {source.node: 1.0 for source in readings})

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(list(self._states.items()))

    @classmethod
    def load(cls, window_seconds: float, dump: bytes) -> Self:
        fusion = cls(window_seconds)
        fusion._states = dict(msgspec.msgpack.decode(dump, type=list[tuple[Source, str]]))
        return fusion
