"""Suggests a sensor type from bytes that were overheard."""

from pathlib import Path
from typing import NamedTuple

from entrofuse_bridge.drivers import plantower
from entrofuse_bridge.framing import HeaderFramer
from entrofuse_bridge.registry import make_driver, settings_type

# One frame in 256 of noise passes an 8-bit check, so one is not enough.
_ENOUGH_READINGS = 2

# In order of preference, where the same bytes fit several.
_CANDIDATES = {
    "pms5003": "Check the label: the 5003, 5003T and 5003S sound much alike. A 7003 or A003 is read as a 5003.",
    "pms5003st": "",
    "pms3003": "",
    "sds011": "",
    "sps30": "",
    "pm1006": "",
    "s8": "",
    "ze03": 'Add the cell\'s gas, such as gas = "co". An "mhz19" that something else polls sends the same bytes.',
    "ze07_co": "",
    "ze08_ch2o": "",
    "ze25_o3": "",
    "zphs01b": "",
    "dgs": 'Add the gas on its label, such as gas = "co".',
    "dgs2": 'Add the gas on its label, such as gas = "co".',
    "lines": "",
}


class Suggestion(NamedTuple):
    type: str
    columns: tuple[str, ...]  # for `lines`
    note: str


def identify(heard: bytes) -> Suggestion | None:
    for sensor_type, note in _CANDIDATES.items():
        driver = make_driver(settings_type(sensor_type)(name="heard", type=sensor_type, port=Path()))
        batches = driver.feed(heard)
        if driver.readings < _ENOUGH_READINGS:
            continue
        if sensor_type == "pms5003":
            return Suggestion(_plantower_model(heard), (), note)
        if sensor_type != "lines":
            return Suggestion(sensor_type, (), note)
        if batches and driver.readings >= driver.rejected:
            columns = tuple(dict.fromkeys(channel for batch in batches for channel in batch.channels))
            return Suggestion("lines", columns, "Give the columns their real names." if "ch1" in columns else "")
    return None


def _plantower_model(heard: bytes) -> str:
    """The three models with 32-byte frames differ only in what their last words hold."""
    frames, _ = HeaderFramer({plantower.header(32): 32}, plantower.intact).split(heard)
    over_2_5, over_5, over_10, last = plantower.Pms5003S.layout.unpack(frames[-1])[9:]
    if last <= plantower.MAX_HCHO_UG_M3:  # any known version byte makes a larger word
        return "pms5003s"
    return "pms5003" if over_2_5 >= over_5 >= over_10 else "pms5003t"  # counts are cumulative; climate is not
