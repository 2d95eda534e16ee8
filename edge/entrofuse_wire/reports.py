"""What a gateway publishes: fused values, changes of health, and its answers to operators."""

from msgspec import Struct

from entrofuse_wire.clock import ClockSource
from entrofuse_wire.messages import Moment, SensorStatus, Versioned


class FusedChannel(Struct):
    value: float
    low: float
    high: float
    sources: list[str]
    state: str
    entropy: float


class ZoneIndex(Struct):
    standard: str
    index: int
    category: str
    pollutant: str
    indicative: bool


class FusedReport(Versioned):
    time: Moment
    seconds: float
    channels: dict[str, FusedChannel]
    label: str | None
    model: str | None
    aqi: ZoneIndex | None


class HealthChange(Versioned):
    """A source changed state or, without sensor and channel, a whole node did."""

    time: Moment
    zone: str
    node: str
    sensor: str | None
    channel: str | None
    state: str
    reason: str


class NodeReport(Struct, kw_only=True):
    id: str
    zone: str
    online: bool
    model: str | None
    last_seen: Moment
    clock: ClockSource | None
    clock_jumps: int
    backlog: int
    lost: dict[str, int]
    missing: int  # windows that later ones prove to exist, and that are not in the store
    refused: dict[str, int]
    bad_messages: int
    sensors: dict[str, SensorStatus]
    flagged: dict[str, str]  # the state of each `sensor/channel` that is not ok
    problems: list[str]


class GatewayReport(Struct):
    id: str
    zones: list[str]  # empty for all
    clock: ClockSource
    refused: dict[str, int]
    problems: list[str]


class FleetReport(Versioned):
    """One part of a gateway's answer to `status`."""

    gateway: GatewayReport
    part: int
    parts: int
    nodes: list[NodeReport]
