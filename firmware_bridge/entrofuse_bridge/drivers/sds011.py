"""The Nova SDS011 particle sensor."""

import struct
from collections.abc import Sequence

from entrofuse_bridge.driver import FrameDriver
from entrofuse_bridge.framing import HeaderFramer
from entrofuse_bridge.settings import SleeperSettings

MEASUREMENT = b"\xaa\xc0"
REPLY = b"\xaa\xc5"
COMMAND = b"\xaa\xb4"

_RANGES = {"pm2_5": (0, 999.9), "pm10": (0, 1999.9)}


def pack(header: bytes, data: bytes) -> bytes:
    return header + data + bytes([sum(data) & 0xFF, 0xAB])


def intact(frame: bytes) -> bool:
    return frame == pack(frame[:2], frame[2:-2])


def _set(code: int, value: int) -> bytes:
    return pack(COMMAND, bytes([code, 1, value]).ljust(13, b"\0") + b"\xff\xff")


STREAM = _set(2, 0)
SLEEP = _set(6, 0)
WAKE = _set(6, 1)
CONTINUOUS = _set(8, 0)


class Sds011(FrameDriver):
    Settings = SleeperSettings
    wake = (WAKE, WAKE)  # a sleeping unit often misses the first
    setup = (*wake, STREAM, CONTINUOUS)  # another program's mode and period survive power-off
    sleep = (SLEEP,)

    def __init__(self, settings: SleeperSettings) -> None:
        super().__init__(settings, HeaderFramer({MEASUREMENT: 10, REPLY: 10}, intact), _RANGES)

    def decode(self, frame: bytes) -> Sequence[float] | None:
        if not frame.startswith(MEASUREMENT):
            return None
        row = [word / 10 for word in struct.unpack_from("<HH", frame, 2)]
        # One impossible value means a misaligned frame, in which the other is wrong too.
        if any(value > high for value, (_, high) in zip(row, _RANGES.values(), strict=True)):
            self.withhold(f"it reads {row[0]:g} and {row[1]:g} µg/m³, which is outside the sensor's range")
            return None
        return row
