"""The known channels, which have one name and one unit everywhere. Any other name is a plain number."""

from typing import NamedTuple


class Channel(NamedTuple):
    unit: str
    resolution: float  # the step in which common low-cost sensors report
    low: float  # `low` to `high` is what such a sensor can report
    high: float
    title: str


CHANNELS: dict[str, Channel] = {
    "pm1": Channel("µg/m³", 1.0, 0.0, 5_000.0, "PM1"),
    "pm2_5": Channel("µg/m³", 1.0, 0.0, 5_000.0, "PM2.5"),
    "pm4": Channel("µg/m³", 1.0, 0.0, 5_000.0, "PM4"),
    "pm10": Channel("µg/m³", 1.0, 0.0, 10_000.0, "PM10"),
    "temperature": Channel("°C", 0.1, -60.0, 125.0, "Temperature"),
    "humidity": Channel("%", 0.1, 0.0, 100.0, "Humidity"),
    "co2_ppm": Channel("ppm", 1.0, 0.0, 50_000.0, "CO₂"),
    "co_ppm": Channel("ppm", 0.1, 0.0, 1_000.0, "CO"),
    "o3_ppb": Channel("ppb", 1.0, 0.0, 20_000.0, "O₃"),
    "no2_ppb": Channel("ppb", 1.0, 0.0, 20_000.0, "NO₂"),
    "so2_ppb": Channel("ppb", 1.0, 0.0, 20_000.0, "SO₂"),
    "hcho_ppb": Channel("ppb", 1.0, 0.0, 5_000.0, "Formaldehyde"),
}
