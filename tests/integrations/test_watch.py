from rich.console import Console

from entrofuse.terminal.zone_view import ZoneView, line
from entrofuse_wire.messages import moment
from entrofuse_wire.reports import FusedChannel, FusedReport, HealthChange, ZoneIndex
from tests.integrations.stores import START

CHANNELS = {"pm2_5": FusedChannel(12.5, 11, 14, ["a", "b"], "disputed", 1.5)}
REPORT = FusedReport(1, moment(START), 60, CHANNELS, "[red]x\x1b[2J", None, ZoneIndex("us", 57, "Moderate", "", True))


def screen(view, now, connected=True):
    with (console := Console(width=100, color_system=None)).capture() as capture:
        console.print(view.screen(now, connected))
    return capture.get()


def change(state, sensor="dust", channel="pm2_5"):
    return HealthChange(1, moment(START), "roof", "a", sensor, channel, state, "why")


def test_a_line_holds_the_whole_report_as_plain_text():
    assert line(REPORT) == (
        "2026-03-01T00:00:00Z  pm2_5 12.5 (11 to 14, disputed)  AQI 57 Moderate (indicative)  class [red]x?[2J"
    )


def test_the_screen_says_when_it_is_stale():
    view = ZoneView("roof", [])
    assert "waiting" in screen(view, 0)
    view.take(REPORT, 0)
    fresh = screen(view, 70)
    assert all(words in fresh for words in ("12.5 µg/m³", "AQI 57 Moderate", "class [red]x?[2J", "2, disputed"))
    assert "STALE" not in fresh
    assert "STALE" in screen(view, 130)
    assert "STALE" in screen(view, 1, connected=False)


def test_an_outage_does_not_make_old_values_pass_for_fresh():
    view = ZoneView("roof", [])
    for now in (0, 60, 120, 10_000):
        view.take(REPORT, now)
    assert "STALE" in screen(view, 10_130)


def test_the_pauses_of_nodes_that_send_large_batches_are_not_stale():
    view = ZoneView("roof", [])
    for burst in (0, 1800, 3600):
        for number in range(30):
            view.take(REPORT, burst + number / 100)
    assert "STALE" not in screen(view, 3600 + 1790)
    assert "STALE" in screen(view, 3600 + 3700)


def test_troubles_last_until_they_end():
    view = ZoneView("roof", [])
    view.take(change("stuck"), 0)
    view.take(change("offline", None, None), 0)
    assert view.troubles() == ["a/dust/pm2_5 is stuck", "a is offline"]
    view.take(change("disagrees"), 0)
    assert view.troubles()[0] == "a/dust/pm2_5 disagrees"
    view.take(change("online", None, None), 0)
    view.take(change("ok"), 0)
    assert view.troubles() == []
