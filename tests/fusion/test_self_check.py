import numpy as np
import pytest

from entrofuse_models.self_check import SelfCheck
from tests.fusion.scenes import air, sensors, statistics


def states(samples, channel="pm2_5", seconds=1.0):
    check = SelfCheck(seconds)
    return np.array([check.update([channel], stats)[0] for stats in statistics(samples[None], channel)])


@pytest.mark.parametrize("channel", ["pm2_5", "temperature", "pm2_5_raw", "plain"])
@pytest.mark.parametrize(("samples", "within"), [(1, 13), (10, 5), (1000, 5)])
def test_a_lively_channel_that_freezes_is_stuck_until_it_moves(samples, within, channel):
    readings = np.round(sensors(air(45, samples, swing=4, period=12), 1, noise=2)[0], 1)
    readings[12:35] = readings[11, -1]
    found = states(readings, channel)
    assert set(found[:13]) == set(found[35:]) == {"ok"}
    assert set(found[12 + within : 35]) == {"stuck"}


def test_a_calibrated_channel_is_stuck_when_its_sensor_is_though_other_inputs_move_it():
    raw, humidity = sensors(air(30), 2, noise=2)
    raw[15:] = 20
    check = SelfCheck(1)
    channels = ["pm2_5", "humidity", "pm2_5_raw"]
    found = [check.update(channels, s) for s in statistics(np.array([raw - humidity / 5, humidity, raw]), "pm2_5")]
    assert (found[14], found[-1]) == (["ok"] * 3, ["stuck", "ok", "stuck"])


def test_whole_numbers_that_freeze_are_stuck():
    readings = np.round(sensors(air(30), 1, noise=1)[0])
    readings[15:] = 20
    assert states(readings)[-10] == "stuck"


@pytest.mark.parametrize(
    ("channel", "level", "rest"),
    [
        ("humidity", 95, 100),
        ("humidity", 95, 99.9),
        ("pm2_5", 9, 0),
        ("pm2_5", 9, 1),
        ("co2_ppm", 420, 400),
        ("x", 9, 0),
    ],
)
def test_resting_where_healthy_sensors_rest_is_not_stuck(channel, level, rest):
    readings = sensors(air(80, level=level), 1, noise=2)[0]
    readings[20:] = rest
    assert set(states(readings, channel, 3600)) == {"ok"}


@pytest.mark.parametrize("samples", [1, 10, 60])
@pytest.mark.parametrize("step", [0.1, 1.0])
def test_a_sensor_with_coarse_steps_in_still_air_is_not_stuck(step, samples):
    truth = air(900, samples, level=21, swing=2 * step, period=500)
    assert set(states(np.round(sensors(truth, 1, noise=0.08 * step)[0] / step) * step, "temperature", 10)) == {"ok"}


def test_a_line_that_was_always_flat_is_stuck_after_half_a_day():
    flat = np.full((80, 5), 17.0)
    assert list(np.flatnonzero(states(flat, seconds=600) == "stuck")) == list(range(71, 80))
    assert set(states(flat, "setting", 600)) == {"ok"}


@pytest.mark.parametrize("samples", [10, 500])
def test_noise_is_flagged_and_cleared(samples):
    truth = air(80, samples, level=50)
    readings = sensors(truth, 1)[0]
    readings[20:50] = sensors(truth, 1, noise=15)[0, 20:50]
    found = states(readings)
    assert set(found[:23]) == set(found[54:]) == {"ok"}
    assert set(found[27:50]) == {"noisy"}


def test_noise_that_grows_with_the_level_is_no_fault():
    truth = air(60, 30, level=10)
    truth[20:] = 400
    assert set(states(truth * np.random.default_rng(0).normal(1, 0.06, truth.shape))) == {"ok"}


def test_lasting_noise_becomes_the_new_normal():
    truth = air(260, 20, level=50)
    readings = sensors(truth, 1, noise=15)[0]
    readings[:20] = sensors(truth, 1)[0, :20]
    found = states(readings, seconds=3600)
    assert (found[200], found[-1]) == ("noisy", "ok")


def test_a_window_without_samples_is_silent():
    readings = sensors(air(3), 1)[0]
    readings[1] = np.nan
    assert list(states(readings)) == ["ok", "silent", "ok"]


def test_extreme_readings_raise_nothing():
    rng = np.random.default_rng(0)
    readings = rng.choice([0, 1e-300, 1.0, -1e150, 1e150], (200, 1)) * rng.integers(1, 3, (200, 6))
    assert set(states(readings, "plain")) <= {"ok", "stuck", "noisy"}
