import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entrofuse_models import aqi

NAN = np.nan


def hours(*newest_first):
    return np.array([*newest_first, *[NAN] * (24 - len(newest_first))], dtype=float)


def steady(value, count=24):
    return hours(*[value] * count)


@pytest.mark.parametrize(
    ("pollutant", "concentrations", "expected"),
    [
        ("so2", [40, 60, 80, 160], [50, 75, 100, 126.67]),
        ("no2", [24, 30, 32, 52], [30, 37.5, 40, 65]),
        ("pm10", [145, 225, 230, 285, 355], [130, 183.33, 186.67, 235, 306.25]),
    ],
)
def test_indias_sub_indices_match_the_sdf_mcsvm_paper(pollutant, concentrations, expected):
    assert aqi.sub_index("india", pollutant, concentrations) == pytest.approx(expected, abs=0.005)


def test_indias_severe_band_continues_the_last_slope():
    at_500 = {"pm2_5": 380, "pm10": 510, "no2": 520, "so2": 2400, "co": 51, "o3": 1288, "nh3": 2400, "pb": 4}
    assert [aqi.sub_index("india", *pair) for pair in at_500.items()] == [500] * 8


@pytest.mark.parametrize(
    ("pm", "index", "category"),
    [
        (30, 50, "Good"),
        (30.5, 51, "Satisfactory"),
        (31, 51, "Satisfactory"),
        (45, 75, "Satisfactory"),
        (60, 100, "Satisfactory"),
    ],
)
def test_indias_whole_index_agrees_with_its_category(pm, index, category):
    assert aqi.current("india", {"pm2_5": steady(pm)})[:2] == (index, category)


def test_us_particles_are_truncated_then_rounded():
    table = {9.0: 50, 9.09: 50, 9.1: 51, 12.0: 56, 35.4: 100, 35.9: 102, 150.0: 225, 325.4: 500, 500.0: 848, -1: 0}
    assert aqi.sub_index("us", "pm2_5", list(table)).tolist() == list(table.values())
    assert aqi.sub_index("us", "pm2_5", 35.3 + 0.2) == 101  # a float just under 35.5


@pytest.mark.parametrize("pollutant", aqi.SCALES["us"])
def test_us_bands_meet_at_their_edges(pollutant):
    scale = aqi.SCALES["us"][pollutant]
    levels = [50, 100, 150, 200, 300, 500][: len(scale.tops)]
    assert aqi.sub_index("us", pollutant, scale.tops).tolist() == levels
    assert aqi.sub_index("us", pollutant, np.add(scale.tops[:4], scale.step)).tolist() == [51, 101, 151, 201]


@given(st.sampled_from([(s, p) for s in aqi.SCALES for p in aqi.SCALES[s]]), st.lists(st.floats(0, 3000), min_size=2))
def test_more_pollution_never_lowers_an_index(scale, concentrations):
    assert (np.diff(aqi.sub_index(*scale, sorted(concentrations))) >= 0).all()


def test_rows_take_their_worst_pollutant():
    rows = {"pm10": [145, 20, NAN, NAN], "no2": [24, 200, 10, NAN], "so2": [40, NAN, 10, NAN]}
    found = aqi.from_concentrations("india", rows)
    np.testing.assert_array_equal(found.values, [130, 220, 12.5, NAN])
    assert found.categories.tolist() == ["Moderate", "Poor", "Good", None]
    assert found.complete.tolist() == [True, False, False, False]


def test_nowcast_matches_the_published_example():
    example = hours(13, 16, 10, 21, 74, 64, 53, 82, 90, 75, 80, 50)
    assert aqi.nowcast(example) == pytest.approx(17.4, abs=0.05)
    assert aqi.current("us", {"pm2_5": example}) == aqi.Aqi(66, "Moderate", "pm2_5", {"pm2_5": 66}, True, "#ffff00")


def test_nowcast_weighs_by_age_across_a_gap_and_needs_two_recent_hours():
    assert aqi.nowcast(hours(10, NAN, 40)) == pytest.approx((10 + 40 / 4) / 1.25)
    assert aqi.nowcast(hours(0, 0)) == 0
    assert np.isnan(aqi.nowcast(hours(10, NAN, NAN, 10, 10)))


def test_too_few_hours_are_indicative_and_stale_ones_are_nothing():
    assert aqi.current("us", {"pm2_5": hours(12)})[::4] == (56, False)
    assert aqi.current("us", {"pm2_5": hours(NAN, NAN, NAN, 12, 12)}) is None
    assert aqi.current("india", {"co2_ppm": steady(900), "pm1": steady(5)}) is None


def test_india_needs_three_pollutants_with_particles_and_16_hours():
    gases = {"no2_ppb": steady(10), "so2_ppb": steady(1), "co_ppm": steady(0.1)}
    assert aqi.current("india", gases | {"pm10": steady(145, 16)})[::4] == (130, True)
    assert aqi.current("india", gases | {"pm10": steady(145, 15)})[::4] == (130, False)
    assert not aqi.current("india", gases).complete
    assert not aqi.current("india", {"pm10": steady(145), "pm2_5": steady(5)}).complete


def test_india_takes_gases_by_mass_and_the_worst_eight_hours():
    assert aqi.current("india", {"no2_ppb": steady(42.52)}).index == 101  # 80.01 µg/m³
    co = np.array([0.0] * 10 + [10.0] * 8 + [0.0] * 6) * 24.45 / 28.01
    assert aqi.current("india", {"co_ppm": co}).index == 200
    ozone = np.array([478.0] + [200.0] * 23) * 24.45 / 48  # eight hours average over 208, so the peak hour counts
    assert aqi.current("india", {"o3_ppb": ozone}).index == 350


def test_us_ozone_and_sulphur_dioxide_switch_averages():
    assert aqi.current("us", {"o3_ppb": steady(70)}).index == 100
    assert aqi.current("us", {"o3_ppb": hours(165, *[20] * 7)}).index == 151
    assert aqi.current("us", {"o3_ppb": steady(250)}).index == 300
    assert aqi.current("us", {"o3_ppb": steady(405)}).index == 301
    assert aqi.current("us", {"so2_ppb": hours(400, *[10] * 23)}).index == 200
    assert aqi.current("us", {"so2_ppb": steady(604)}).index == 300
