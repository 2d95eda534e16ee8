"""A copy of what the gateway's loop knows, for the web server's threads."""

import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Struct

from entrofuse_gateway.parts import Core
from entrofuse_gateway.rollout import Rollouts
from entrofuse_wire.clock import monotonic
from entrofuse_wire.messages import encode
from entrofuse_wire.reports import GatewayReport, NodeReport, RolloutReport

PATIENCE = 5.0
FRESH = 0.5  # however many people look, the loop is asked no more often
BUSY_SHARE = 0.05  # of its time, with a large fleet

Result = TypeVar("Result")


class Snapshot(Struct):
    gateway: GatewayReport
    broker_connected: bool
    store_writable: bool
    nodes: list[NodeReport]
    offline: set[str]  # the rest are online, or were when this gateway last ran
    uplinks: dict[str, float]  # the longest in each zone
    rollouts: list[RolloutReport]


def on_loop(core: Core, errand: Callable[[], Result]) -> Result:
    """After `TimeoutError` or `queue.Full` the errand has not run, and never will."""
    future = core.call(errand)
    try:
        return future.result(PATIENCE)
    except TimeoutError:
        if future.cancel():
            raise
        return future.result()


class Snapshots:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lock = threading.Lock()
        self._latest: Snapshot | None = None
        self._expires = 0.0

    def latest(self) -> Snapshot:
        with self._lock:
            if self._latest is None or monotonic() > self._expires:
                copy, cost = on_loop(self._core, self._take)
                self._latest = msgspec.json.decode(copy, type=Snapshot)
                self._expires = monotonic() + max(FRESH, cost / BUSY_SHARE)
            return self._latest

    def _take(self) -> tuple[bytes, float]:
        core, began = self._core, monotonic()
        missing = core.store.missing_windows()
        records = [record for _, record in sorted(core.fleet.nodes.items())]
        uplinks: dict[str, float] = {}
        for record in records:
            uplinks[record.zone] = max(uplinks.get(record.zone, 0), record.uplink)
        snapshot = Snapshot(
            gateway=core.report(),
            broker_connected=core.link.connected,
            store_writable=core.store.writable,
            nodes=[core.fleet.report(record, missing.get(record.id, 0)) for record in records],
            offline={record.id for record in records if not record.online},
            uplinks=uplinks,
            rollouts=[report for part in core.parts if isinstance(part, Rollouts) for report in part.progress()],
        )
        return encode(snapshot), monotonic() - began
