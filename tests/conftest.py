import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.rig import MOSQUITTO, Rig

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


@pytest.fixture
def make_rig(tmp_path):
    """Makes a `Rig` in the test's folder. No service in it may log a traceback."""
    with ExitStack() as stack:
        rigs = []

        def make(broker="embedded", **options):
            if broker == "mosquitto" and not MOSQUITTO:
                pytest.skip("Mosquitto is not installed")
            rigs.append(stack.enter_context(Rig(tmp_path, broker, **options)))
            return rigs[-1]

        yield make
    logs = [service.log for rig in rigs for service in rig.services]
    print(*(log[-3000:] for log in logs), sep="\n----\n")  # shown when the test fails
    assert not any("Traceback" in log for log in logs)


@pytest.fixture(params=["embedded", "mosquitto"])
def rig(request, make_rig):
    return make_rig(request.param)


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--forbid-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
