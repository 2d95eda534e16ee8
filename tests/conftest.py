import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings."""
    if "ENTROFUSE_DATA" not in os.environ:
        pytest.skip("ENTROFUSE_DATA does not name a folder of public recordings")
    return Path(os.environ["ENTROFUSE_DATA"]).resolve()


@pytest.fixture
def cli(tmp_path):
    """Run `entrofuse ARGS` as a process in the test's folder; it must succeed, or fail cleanly if `ok=False`."""

    def run(*args, ok=True):
        command = [sys.executable, "-P", "-m", "entrofuse", *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stderr
        return done

    return run
