"""The Cubic PM1006, bare or inside an IKEA Vindriktning."""

from collections.abc import Sequence

from entrofuse_bridge.driver import FrameDriver
from entrofuse_bridge.framing import HeaderFramer
from entrofuse_bridge.settings import PolledSettings

HEADER = b"\x16\x11\x0b"


class Pm1006(FrameDriver):
    Settings = PolledSettings
    request = b"\x11\x02\x0b\x01\xe1"
    streams = True
    silence = 60.0  # a Vindriktning polls it in bursts, up to 30 s apart

    def __init__(self, settings: PolledSettings) -> None:
        framer = HeaderFramer({HEADER: 20}, lambda frame: sum(frame) & 0xFF == 0)
        super().__init__(settings, framer, {"pm2_5": (0, 5000)})
        self.poll_every = settings.poll_every.total_seconds()
        self._asked = self._polled_by_another = False

    def poll(self) -> Sequence[bytes]:
        return [] if self._polled_by_another else [self.request]

    def sent(self, command: bytes) -> None:
        self._asked = True

    def reset(self) -> None:
        super().reset()
        self._polled_by_another = False

    def decode(self, frame: bytes) -> Sequence[float] | None:
        self._polled_by_another |= not self._asked
        self._asked = False
        return [int.from_bytes(frame[5:7])]
