"""Samples, and the names that their channels may have."""

import re
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

MAX_CHANNELS = 64

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z", description="1 to 64 letters, digits, '_' or '-'")]
Range = tuple[float, float]

# Beyond this a number is no measurement, and would overflow a model's float32 input.
ANY_NUMBER: Range = (-1e30, 1e30)

# What a known channel can be whatever the sensor. Gas cells drift a little below zero.
PHYSICAL: dict[str, Range] = {
    **dict.fromkeys(("pm1", "pm2_5", "pm4", "pm10"), (0, 50_000)),
    "temperature": (-100, 2_000),
    "humidity": (0, 100),
    "co2_ppm": (0, 1e6),
    "co_ppm": (-10, 1e6),
    **dict.fromkeys(("o3_ppb", "no2_ppb", "so2_ppb", "hcho_ppb"), (-500, 1e6)),
}

# An ideal gas at 25 °C and one atmosphere.
HCHO_PPB_PER_UG_M3 = 24.45 / 30.026

_WITH_OWN_UNIT = re.compile(r"(temperature)_(?:deg_?)?c|(humidity)_(?:rh|pct)|(pm1|pm2_5|pm4|pm10)_u?g_?m3?")


class Samples(NamedTuple):
    channels: tuple[str, ...]
    values: NDArray[np.float64]  # [rows, channels]; NaN where withheld or missing


def limits(channel: str) -> Range:
    return PHYSICAL.get(channel, ANY_NUMBER)


def channel_name(label: str) -> str:
    """Turn a device's label into a channel name, which is empty if nothing is left of it.

    "PM2.5" and "Temperature (°C)" become known channels. "Temperature (F)" keeps its unit, and so stays a plain number.
    """
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", label).strip("_")[:64]
    if with_unit := _WITH_OWN_UNIT.fullmatch(name.lower()):
        return "".join(with_unit.groups(""))
    return name.lower() if name.lower() in PHYSICAL else name
