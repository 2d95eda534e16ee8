"""Simulated recordings and gateway exports."""

import numpy as np

START = 1_800_000_000


def stamps(seconds):
    return np.datetime_as_string(np.asarray(seconds).astype("datetime64[s]"), timezone="UTC")


def recording(windows, seed=0):
    """Ten-second windows at 1 Hz. A fan leaves the mean alone and shows only in the spread."""
    random = np.random.default_rng(seed)
    is_on = np.arange(windows).repeat(10) // 3 % 2
    noise = random.normal(size=(windows, 10))
    values = 100 + (noise - noise.mean(axis=1, keepdims=True)).ravel() * np.where(is_on, 20, 1.5)
    return {
        "time": stamps(START + np.arange(10 * windows)),
        "pm2_5": values.round(2),
        "fan": np.where(is_on, "on", "off"),
    }


def export(windows):
    """Two nodes with two sensors each. The model that labelled it was always wrong."""
    random = np.random.default_rng(0)
    seq, node, sensor = np.indices((windows, 2, 2)).reshape(3, -1)
    is_cooking = seq // 4 % 2 == 1
    mean = random.uniform(10, 30, len(seq)) + 80 * (is_cooking & (sensor == 0))
    std = random.uniform(1, 2, len(seq))
    return {
        "time": stamps(START + 60 * seq),
        "seconds": np.full(len(seq), 60),
        "zone": np.full(len(seq), "home"),
        "node": np.array(["n1", "n2"])[node],
        "boot": np.array(["0a1b", "9f3c"])[node],
        "seq": seq,
        "sensor": np.array(["dust", "board"])[sensor],
        "channel": np.array(["pm2_5", "humidity"])[sensor],
        "count": np.full(len(seq), 60),
        "mean": mean,
        "std": std,
        "min": mean - 2 * std,
        "max": mean + 2 * std,
        "entropy": np.log(std) + 1.4,
        "state": np.full(len(seq), "ok", object),
        "model": np.full(len(seq), "old-12345678"),
        "label": np.where(is_cooking, "quiet", "cooking"),
        "annotation": np.where(is_cooking, "cooking", "quiet"),
    }
