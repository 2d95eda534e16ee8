"""The demo, as a new user starts and stops it."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from entrofuse.demo.site import LEVELS
from entrofuse.demo.stories import NODES
from tests.rig import ENTROFUSE, free_port
from tests.waiting import wait_for

ROOT = Path(__file__).parents[2]


@contextmanager
def demo(folder, *arguments, program=ENTROFUSE):
    output = folder / "output.txt"
    with output.open("w") as file:
        command = [*program, "demo", "--port", str(free_port()), *arguments]
        process = psutil.Popen(command, cwd=folder, stdout=file, stderr=file, start_new_session=True)
    try:
        wait_for(lambda: "Listen in" in output.read_text() or process.poll() is not None, 150)
        assert process.poll() is None, output.read_text()
        yield process, output.read_text
    finally:
        if process.poll() is None:
            process.terminate()
        process.wait(60)
    assert "Traceback" not in output.read_text()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_sensor_goes_bad_the_fused_value_stays_right_an_update_arrives_and_ctrl_c_leaves_nothing(tmp_path):
    with demo(tmp_path) as (process, output):
        assert "SIMULATED" in output()
        children, folder = process.children(), Path(process.children()[0].cwd())
        wait_for(lambda: output().partition("east is stuck")[2].count("fused") >= 8, 90)
        wait_for(lambda: set(re.findall(r"update: (.*) now runs finer-", output())) == {*NODES, "the gateway"}, 90)
        with urlopen(re.search(r"Live page: (\S+)", output())[1]) as page:
            assert b"<html" in page.read()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
    assert len(children) >= 4 and all(map(is_gone, children)) and not folder.exists()
    figures = re.findall(r"east ([\d.]+),.* fused ([\d.]+),.* true value ([\d.]+); class (\w+)", output())
    assert all(float(fused) == pytest.approx(float(truth), abs=2.5) for _, fused, truth, _ in figures[-8:])
    assert max(abs(float(east) - float(truth)) for east, _, truth, _ in figures) > 5
    assert figures[-1][3] in LEVELS


def test_replay_shows_a_subscriber_summaries_and_fused_values_that_follow_the_recordings(tmp_path, data):
    if not shutil.which("mosquitto_sub"):
        pytest.skip("Mosquitto's clients are not installed")
    files = sorted((data / "purpleair_collocation").glob("1*.csv"))
    with demo(tmp_path, "--replay", *files) as (process, output):
        port = re.search(r"-p (\d+)", output())[1]
        topics = ["-t", "entrofuse/+/fused", "-t", "entrofuse/+/node/+/summary"]
        listen = ["mosquitto_sub", "-h", "127.0.0.1", "-p", port, *topics, "-C", "48", "-W", "90"]
        messages = [json.loads(line) for line in subprocess.check_output(listen).splitlines()]
        children = process.children()
        process.kill()
        wait_for(lambda: all(map(is_gone, children)))
    summaries = [message for message in messages if "windows" in message]
    assert {summary["node"] for summary in summaries} == {file.stem for file in files}
    window = summaries[-1]["windows"][-1]
    assert window["label"] in LEVELS and window["sensors"]["board"]["pm2_5"]["entropy"] > -5
    with files[0].open() as file:
        recorded = [float(row["pm2.5_cf_1"]) for row in csv.DictReader(file)][:240]
    hours = [sum(recorded[row : row + 6]) / 6 for row in range(0, 240, 6)]
    fused = [message["channels"]["pm2_5"]["value"] for message in messages if "channels" in message]
    assert len(fused) >= 6
    errors = [[abs(value - hour) for value, hour in zip(fused, hours[lag:], strict=False)] for lag in range(10)]
    assert min(sum(each) / len(each) for each in errors) < 2.5


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_once_installed_beside_a_users_own_modules(tmp_path, source):
    environment, folder = tmp_path / "environment", tmp_path / "work"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    subprocess.run(
        [*pip, "wheel", *offline, "-w", tmp_path, ROOT if source == "wheel" else f"git+{ROOT.as_uri()}"], check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    subprocess.run([*pip, "--python", environment, "install", *offline, *tmp_path.glob("*.whl")], check=True)
    # The dependencies are borrowed; the checkout's own editable install does not come along with them.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    folder.mkdir()
    for name in ("models", "edge", "gateway", "numpy"):
        (folder / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    with demo(folder, "--seconds", "9", program=[environment / "bin/entrofuse"]) as (process, output):
        assert process.wait(60) == 0
    assert re.search(rf"fused [\d.]+,.*class ({'|'.join(LEVELS)})", output())
