"""The models that a node runs: one classifier, and a calibration for each channel that has one."""

import logging
from collections.abc import Mapping

import numpy as np

from entrofuse_bridge.samples import Samples
from entrofuse_models.bundle import Feature, Manifest
from entrofuse_models.inference import Model
from entrofuse_wire.messages import Sensors

log = logging.getLogger(__name__)

CLASSIFIER = "classifier"
RAW_SUFFIX = "_raw"


def slot_of(manifest: Manifest) -> str:
    """A new model takes the place of the one in its slot."""
    return CLASSIFIER if manifest.kind == "classifier" else f"calibration:{_corrected(manifest).name}"


class NodeModels:
    def __init__(self) -> None:
        self.slots: dict[str, Model] = {}
        self.problems: dict[str, str] = {}

    @property
    def classifier_id(self) -> str | None:
        return self.slots[CLASSIFIER].id if CLASSIFIER in self.slots else None

    def install(self, model: Model) -> None:
        self.slots[slot_of(model.manifest)] = model

    def label(self, sensors: Sensors) -> str | None:
        if CLASSIFIER not in self.slots:
            return None
        try:
            label: str | None = self.slots[CLASSIFIER].predict_window(sensors)
        except ValueError as error:
            self._failed(CLASSIFIER, error)
            return None
        self.problems.pop(CLASSIFIER, None)
        return label

    def calibrate(self, raw: Mapping[str, Samples]) -> dict[str, Samples]:
        """Correct each sample. The corrected channel keeps its name, and the raw one gets a suffix."""
        sensors = dict(raw)
        for slot, model in self.slots.items():
            target = slot != CLASSIFIER and _locate(_corrected(model.manifest), raw)
            if not target:
                continue
            sensor, column = target
            channels, values = sensors[sensor]
            if channels[column] + RAW_SUFFIX in channels:
                continue
            measured = values[:, column]
            try:
                corrected = np.array(model.predict(_inputs(model.manifest, sensor, raw)), dtype=float)
                self.problems.pop(slot, None)
            except ValueError as error:
                self._failed(slot, error)
                corrected = np.full(len(values), np.nan)
            values = np.column_stack([values, measured])
            values[:, column] = np.where(np.isnan(measured), np.nan, corrected)
            sensors[sensor] = Samples((*channels, channels[column] + RAW_SUFFIX), values)
        return sensors

    def _failed(self, slot: str, error: ValueError) -> None:
        if slot not in self.problems:
            log.error("%s", error)
        self.problems[slot] = str(error)[:500]


def _corrected(manifest: Manifest) -> Feature:
    """The channel that a calibration corrects, with its sensor where the manifest names one."""
    target = Feature.parse(manifest.target or "")
    named = next((f.sensor for f in manifest.features if f.channel == target.channel), None)
    return Feature(target.channel, sensor=target.sensor or named)


def _locate(feature: Feature, sensors: Mapping[str, Samples]) -> tuple[str, int] | None:
    for name, samples in sensors.items():
        channels = [channel.lower() for channel in samples.channels]
        if feature.sensor in (None, name) and feature.channel.lower() in channels:
            return name, channels.index(feature.channel.lower())
    return None


def _inputs(manifest: Manifest, sensor: str, sensors: Mapping[str, Samples]) -> np.ndarray:
    """A row for each sample of `sensor`. An input that a sample lacks is that channel's mean over the window."""
    rows = np.full((len(sensors[sensor].values), len(manifest.features)), np.nan)
    for place, feature in enumerate(manifest.features):
        if found := _locate(feature, {sensor: sensors[sensor]} | dict(sensors)):
            column = sensors[found[0]].values[:, found[1]]
            known = np.isfinite(column)
            if known.any():
                mean = column[known].mean()
                rows[:, place] = np.where(known, column, mean) if found[0] == sensor else mean
    return rows
