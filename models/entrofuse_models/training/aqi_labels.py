"""Labels from the air quality index, with each sample taken as the average that the standard asks for."""

import numpy as np

from entrofuse_models import aqi
from entrofuse_models.tables.headers import parse_header
from entrofuse_models.tables.notes import counted, listed, quoted
from entrofuse_models.training.arrays import Floats
from entrofuse_models.training.labels import Texts
from entrofuse_models.training.samples import Samples, Signal

_WITHOUT_CHANNEL = {"nh3": "nh3", "ammonia": "nh3", "pb": "pb", "lead": "pb"}


def aqi_labels(standard: aqi.Standard, files: list[Samples], notes: list[str]) -> Texts:
    indices = [aqi.from_concentrations(standard, _concentrations(standard, samples, notes)) for samples in files]
    categories = np.concatenate([index.categories for index in indices])
    complete = np.concatenate([index.complete for index in indices])
    if not complete.any():
        notes.append("India's index asks for three pollutants, one of them particles, so these labels are indicative")
        return categories
    if short := np.count_nonzero(~complete & np.not_equal(categories, np.array(None))):
        notes.append(f"no index for {counted(int(short), 'row')} without three pollutants, one of them particles")
    return np.where(complete, categories, np.array(None))


def _concentrations(standard: aqi.Standard, samples: Samples, notes: list[str]) -> dict[str, Floats]:
    name, scales = samples.table.path.name, aqi.SCALES[standard]
    chosen: dict[str, Signal] = {}
    # Of several columns of one pollutant, the one that is bound to its channel counts.
    for signal in sorted(samples.signals, key=lambda signal: signal.source.channel not in aqi.POLLUTANTS):
        pollutant = aqi.POLLUTANTS.get(signal.quantity or "") or _WITHOUT_CHANNEL.get(parse_header(signal.title).words)
        if pollutant in scales and "mean" in signal.statistics:
            chosen.setdefault(pollutant, signal)
    if not chosen:
        raise ValueError(
            f"{samples.table.path} has none of the index's pollutants ({', '.join(scales)}); "
            "say which column is which, as in --channel dust=pm2_5"
        )
    notes.append(f"{name}: the index comes from {listed([signal.title for signal in chosen.values()])}")
    concentrations = {}
    for pollutant, signal in chosen.items():
        values, source, unit = signal.statistics["mean"], signal.source, scales[pollutant].unit
        if source.unit is None:
            notes.append(f"{name}: {quoted(signal.title)} states no unit and is taken to be in {unit}; see --unit")
        elif source.channel in aqi.POLLUTANTS:
            values = aqi.in_standard_unit(standard, source.channel, values)
        elif source.unit != unit:
            raise ValueError(
                f"{samples.table.path}: the index takes {quoted(signal.title)} in {unit}, not {source.unit}"
            )
        concentrations[pollutant] = values
    return concentrations
