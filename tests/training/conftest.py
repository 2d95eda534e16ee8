import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from entrofuse.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, which spares each test scikit-learn's import."""
    monkeypatch.chdir(tmp_path)

    def run(*args, ok=True):
        result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
        assert (result.exit_code == 0) == ok, result.output
        return result.output

    return run


@pytest.fixture
def train(run, tmp_path):
    """Train with a short search, and return the report."""

    def train(*args, out="m.efm"):
        run("train", *args, "--steps", "2", "--jobs", "1", "--out", out)
        return json.loads((tmp_path / out).with_suffix(".report.json").read_text())

    return train


@pytest.fixture
def predict(run, tmp_path):
    def predict(*args, heading="label"):
        run("predict", *args, "--out", "answers.csv")
        with (tmp_path / "answers.csv").open(encoding="utf-8") as file:
            return np.array([row[heading] for row in csv.DictReader(file)])

    return predict


@pytest.fixture
def write(tmp_path):
    def write(name, columns, separator=","):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = (["" if cell != cell else cell for cell in row] for row in zip(*columns.values(), strict=True))
            csv.writer(file, delimiter=separator).writerows([list(columns), *rows])
        return path

    return write


@pytest.fixture
def air():
    """Simulated rows whose class shows in `pm2_5` alone."""
    random = np.random.default_rng(0)
    level = random.integers(0, 3, 150)
    return {
        "pm2_5": np.exp(2 + level + random.uniform(-0.35, 0.35, 150)).round(1),
        "humidity": random.uniform(30, 70, 150).round(1),
        "air": np.array(["good", "fair", "poor"])[level],
    }
