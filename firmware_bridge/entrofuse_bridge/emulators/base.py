"""What every emulated device is: readings and commands in, wire bytes out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import isfinite

from entrofuse_bridge.framing import Framer

Values = Mapping[str, float]


class Device(ABC):
    commands: Framer | None = None
    streaming = True
    asleep = False
    error = 0  # set it to have the device report these error bits, if it has any
    values: Values | None = None

    @abstractmethod
    def encode(self, values: Values) -> bytes:
        """One reading as it goes over the wire."""

    def answer(self, command: bytes) -> bytes:
        return self.latest()

    def port_opened(self) -> bytes:
        return b""

    def measure(self, values: Values) -> bytes:
        self.values = values
        return self.latest() if self.streaming else b""

    def latest(self) -> bytes:
        return b"" if self.values is None or self.asleep else self.encode(self.values)

    def receive(self, data: bytes) -> bytes:
        return b"".join(map(self.answer, self.commands.split(data)[0])) if self.commands else b""


def steps(values: Values, channel: str, per_unit: float = 1, low: int = 0, high: int = 65535) -> int:
    """A channel's value in the device's own steps, held within what its field can carry; 0 if it is not given."""
    value = values.get(channel, 0)
    return min(max(round(value * per_unit), low), high) if isfinite(value) else 0
