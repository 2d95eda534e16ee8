"""`entrofuse summarize` beside a pandas script, on simulated recordings: `python -m benchmarks.files [ROWS]`.

Every job is a process of its own, so its CPU time and peak memory include Python and the imports.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = {"pm2_5": 1.0, "pm10": 1.0, "temperature": 0.1, "humidity": 0.1}  # each channel's resolution
WINDOW_SECONDS = 60


def simulate(path: str, rows: str, order: str) -> None:
    """One row a second of four slowly wandering, noisy channels."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(7)
    second = np.arange(int(rows))
    table = {"time": (1_704_067_200 + second) * 1000}
    for (name, step), level, noise in zip(STEPS.items(), (25, 40, 18, 55), (3, 5, 0.2, 0.8), strict=True):
        wander = level * (1 + 0.4 * np.sin(second / rng.uniform(5_000, 20_000)))
        table[name] = np.round(wander + rng.normal(0, noise, len(second)), 0 if step == 1 else 1)
    frame = pl.DataFrame(table).cast({"time": pl.Datetime("ms"), "pm2_5": pl.Int64, "pm10": pl.Int64})
    frame = frame.sample(fraction=1, shuffle=True, seed=7) if order == "shuffled" else frame
    frame.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")


def with_pandas(path: str, out: str, job: str) -> None:
    """The script that a fluent pandas user would write: nothing in it loops over windows."""
    import numpy as np
    import pandas as pd

    def entropy(x, step):
        low, high = np.quantile(x, [0.25, 0.75], axis=1)
        width = np.maximum(0.9 * np.minimum(x.std(axis=1), (high - low) / 1.349) * x.shape[1] ** -0.2, step / 2)
        z = x / width[:, None]
        density = np.exp(-0.5 * (z[:, :, None] - z[:, None, :]) ** 2).mean(axis=2) / (
            width[:, None] * np.sqrt(2 * np.pi)
        )
        return np.log((density**-0.5).sum(axis=1) / density.sum(axis=1)) / 1.5

    table = pd.read_csv(path)
    table["time"] = pd.to_datetime(table["time"], format="ISO8601").dt.floor(f"{WINDOW_SECONDS}s")
    table = table.sort_values("time", kind="stable")
    windows, parts = table.groupby("time"), {}
    for name, step in STEPS.items():
        part = parts[name] = windows[name].agg(["count", "mean", "min", "max"])
        part.insert(2, "std", windows[name].std(ddof=0))
        if job == "entropy":
            counts, values = part["count"].to_numpy(), table[name].dropna().to_numpy(float)
            starts, result = np.cumsum(counts) - counts, np.full(len(counts), np.nan)
            for count in np.unique(counts[counts > 0]):
                alike = np.flatnonzero(counts == count)
                for some in np.array_split(alike, len(alike) * count**2 // 200_000 + 1):
                    result[some] = entropy(values[starts[some, None] + np.arange(count)], step)
            part["entropy"] = result
    summary = pd.concat(parts, names=["channel"]).swaplevel().sort_index(level="time", sort_remaining=False)
    summary.to_csv(out, date_format="%Y-%m-%dT%H:%M:%SZ")


def compare(ours: str, theirs: str) -> None:
    import polars as pl
    from polars.testing import assert_frame_equal

    a, b = (pl.read_csv(path).sort("time", "channel") for path in (ours, theirs))
    assert_frame_equal(a.drop("entropy"), b.drop("entropy"), check_dtypes=False, abs_tol=1e-6)
    assert (a["entropy"] - b["entropy"]).abs().max() < 0.01


def measure(*arguments) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak MiB."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], env=os.environ | {"OMP_NUM_THREADS": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024


def step(function, *arguments) -> tuple[float, float, float]:
    return measure("benchmarks.files", function.__name__, *arguments)


def main(most: int) -> None:
    print("| Rows | Job | CPU s | Wall s | Peak MiB | CPU against `summarize` |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data, ours, theirs = (Path(folder, f"{name}.csv") for name in ("data", "ours", "theirs"))
        for rows, order in ((most // 1000, "sorted"), (most // 10, "sorted"), (most, "sorted"), (most, "shuffled")):
            step(simulate, data, rows, order)
            results = {
                "`summarize`": measure("entrofuse", "summarize", data, "--window", f"{WINDOW_SECONDS}s", "--out", ours),
                "pandas": step(with_pandas, data, theirs, "entropy"),
            }
            step(compare, ours, theirs)
            if (rows, order) == (most, "sorted"):
                results["pandas, leaving entropy out"] = step(with_pandas, data, theirs, "plain")
                results["`fuse`"] = measure("entrofuse", "fuse", data, "--window", f"{WINDOW_SECONDS}s", "--out", ours)
            for job, (cpu, wall, peak) in results.items():
                ratio = cpu / results["`summarize`"][0]
                print(
                    f"| {rows:,}, {order} | {job} | {cpu:.2f} | {wall:.2f} | {peak:,.0f} | {ratio:.1f} × |", flush=True
                )


if __name__ == "__main__":
    steps = {function.__name__: function for function in (simulate, with_pandas, compare)}
    name, *rest = sys.argv[1:] or ["10000000"]
    steps[name](*rest) if name in steps else main(int(name))
