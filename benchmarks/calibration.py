"""KapurRegressor beside scikit-learn's regressors on real collocations: `python -m benchmarks.calibration`.

ENTROFUSE_DATA names the folder of public recordings.
"""

import os
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor
from threadpoolctl import threadpool_limits

from entrofuse_models.calibration import KapurRegressor
from entrofuse_models.calibration.columns import read_series
from entrofuse_models.calibration.pairing import pair
from entrofuse_models.tables import ReadOptions

SEEDS = 5
METHODS = {
    "Least squares": lambda seed: LinearRegression(),
    "Huber": lambda seed: HuberRegressor(max_iter=1000),
    "RANSAC": lambda seed: RANSACRegressor(random_state=seed),
    "Kapur": lambda seed: KapurRegressor(random_state=seed),
}


class Collocation(NamedTuple):
    title: str
    sensors: str
    inputs: tuple[str, ...]
    reference: str
    target: str
    shift_hours: float = 0
    options: ReadOptions = ReadOptions()

    def pairs(self, data):
        reference = read_series(data / self.reference, [self.target], self.options).readings
        sensors = [read_series(path, self.inputs, self.options).readings for path in sorted(data.glob(self.sensors))]
        return [pair(sensor, reference, self.shift_hours * 3600) for sensor in sensors]


PURPLEAIR = Collocation(
    "PurpleAir PM2.5, µg/m³",
    "purpleair_collocation/1*.csv",
    ("pm2.5_cf_1", "humidity", "temperature"),
    "purpleair_collocation/reference.csv",
    "PM25",
    shift_hours=5,
)
EPA = [
    Collocation(
        f"EPA {title}",
        "epa_collocation/toco*.csv",
        (channel, "humidity", "temperature"),
        "epa_collocation/airnowtech_example_reference_data.csv",
        channel,
    )
    for title, channel in [("PM2.5, µg/m³", "pm2_5"), ("O₃, ppb", "o3_ppb"), ("NO₂, ppb", "no2_ppb")]
]
UCI_FILE = "uci_air_quality/AirQualityUCI.csv"
UCI = Collocation(
    "UCI metal-oxide CO, mg/m³",
    UCI_FILE,
    ("PT08.S1(CO)", "RH", "T"),
    UCI_FILE,
    "CO(GT)",
    0,
    ReadOptions(missing=("-200",)),
)


def held_out_rmse(units, spiked_share, seeds=SEEDS):
    """Each method's RMSE on the later half, averaged over units and seeds. Spikes go into the earlier half."""
    errors = defaultdict(list)
    for number, pairs in enumerate(units):
        half = len(pairs.time) // 2
        for seed in range(seeds):
            rng = np.random.default_rng([number, seed])
            training = pairs.inputs[:half].copy()
            spiked = rng.permutation(half) < spiked_share * half
            training[spiked, 0] += rng.uniform(2, 20, spiked.sum()) * training[:, 0].std()
            values = {"Raw": pairs.inputs[half:, 0]}
            for name, make in METHODS.items():
                values[name] = make(seed).fit(training, pairs.target[:half]).predict(pairs.inputs[half:])
            for name, value in values.items():
                errors[name].append(np.sqrt(np.mean((value - pairs.target[half:]) ** 2)))
    return {name: np.mean(each) for name, each in errors.items()}


def accuracy(data):
    print(f"| Recording | Spiked rows | Raw | {' | '.join(METHODS)} |")
    print("|---" * (len(METHODS) + 3) + "|")
    for collocation in PURPLEAIR, *EPA, UCI:
        units = collocation.pairs(data)
        for share in (0, 0.1, 0.25, 0.4) if collocation is PURPLEAIR else (0, 0.25):
            cells = {name: f"{error:.2f}" for name, error in held_out_rmse(units, share).items()}
            if collocation is UCI:
                cells["Raw"] = "no unit"
            print(f"| {collocation.title} | {share:.0%} | {' | '.join(cells.values())} |")


def speed():
    print(f"| Simulated rows of 3 inputs | {' | '.join(f'{name}, ms' for name in METHODS)} |")
    print("|---" * (len(METHODS) + 1) + "|")
    rng = np.random.default_rng(0)
    for rows in 1_000, 10_000, 100_000, 1_000_000:
        x = rng.gamma(2, 12, (rows, 3))
        y = x @ [0.5, -0.08, 0.03] + rng.normal(size=rows)
        x[::4, 0] += rng.uniform(50, 500, rows // 4)
        cells = []
        for make in METHODS.values():
            start = time.process_time()
            make(0).fit(x, y)
            cells.append(f"{(time.process_time() - start) * 1e3:,.0f}")
        print(f"| {rows:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if "ENTROFUSE_DATA" not in os.environ:
        sys.exit("Set ENTROFUSE_DATA to the folder of public recordings.")
    with threadpool_limits(1):
        accuracy(Path(os.environ["ENTROFUSE_DATA"]))
        print()
        speed()
