import shutil
import subprocess

import pytest

from tests.integrations.bench import running


@pytest.fixture
def bench(tmp_path):
    with running(tmp_path) as bench:
        yield bench


@pytest.fixture
def promtool():
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed; Debian has it in the package prometheus")

    def check(exposition):
        done = subprocess.run(["promtool", "check", "metrics"], input=exposition, capture_output=True, text=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")

    return check
