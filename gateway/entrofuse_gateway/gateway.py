"""The running gateway: one loop that stores, acknowledges, fuses and publishes."""

import logging
import math
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import msgspec

from entrofuse_gateway.fleet import Fleet, NodeRecord
from entrofuse_gateway.inbox import Arrival, Inbox
from entrofuse_gateway.intake import CLOCK_TOLERANCE, Intake
from entrofuse_gateway.retention import retire_excess, retire_old
from entrofuse_gateway.settings import GatewaySettings
from entrofuse_gateway.store import FILE_NAME, Store, explaining_failures
from entrofuse_gateway.zones import Zones
from entrofuse_models.inference import load_model
from entrofuse_wire.clock import Clock, monotonic
from entrofuse_wire.link import Link
from entrofuse_wire.messages import VERSION, batches, encode
from entrofuse_wire.reports import FleetReport, GatewayReport, HealthChange
from entrofuse_wire.state_folder import owning
from entrofuse_wire.topics import ADMIN

log = logging.getLogger(__name__)

TICK = 1.0
COMMIT_BYTES = 512 << 10  # of messages stored in one commit
NODES_SAVE_PERIOD = 30.0


class Gateway:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self._seconds = settings.window.total_seconds()
        self._topics = topics = settings.topics
        self._id = os.urandom(4).hex()
        self._model = load_model(settings.model, self._seconds) if settings.model else None
        if self._model and self._model.manifest.kind != "classifier":
            raise ValueError(f"{settings.model} is a calibration; a gateway's 'model' must be a classifier")
        self._clock = Clock()
        self._clock.look_at_system()
        self._inbox = Inbox()
        self._stopping = False
        self._connected_at = math.inf
        self._store_error = ""
        self._retired_early = 0
        self._tick_due = self._nodes_save_due = 0.0
        self._more_chores = False
        zones = dict.fromkeys(settings.zones or ["+"])
        self._link = Link(
            settings,
            f"entrofuse-gateway-{self._id}",
            [*(topics.from_node(zone, "+", "+") for zone in zones), topics.request("+", "+")],
            on_message=lambda topic, payload: self._inbox.put(Arrival(topics.parse(topic), payload, monotonic())),
            on_connect=self._connected,
        )

    def stop(self) -> None:
        self._stopping = True
        self._inbox.wake()

    def run(self) -> None:
        settings = self._settings
        with ExitStack() as stack:
            stack.enter_context(owning(settings.state_dir, "gateway"))
            self._store = stack.enter_context(closing(Store(settings.state_dir)))
            with explaining_failures(settings.state_dir / FILE_NAME):
                records = [msgspec.json.decode(saved, type=NodeRecord) for saved in self._store.load_all("node")]
            self._fleet = Fleet(self._seconds, records)
            self._intake = Intake(self._seconds, self._store, self._fleet, self._clock)
            self._zones = Zones(settings, self._store, self._fleet, self._model)
            if not settings.broker:
                from entrofuse_gateway.embedded_broker import embedded_broker  # heavy, and most sites have their own

                stack.enter_context(embedded_broker(settings.local_port))
            stack.enter_context(self._link)
            log.info("gateway for %s, windows of %gs", ", ".join(settings.zones) or "all zones", self._seconds)
            while not self._stopping:
                self._turn()
            with self._surviving(), self._store.transaction():
                self._save(everything=True)
            log.info("stopped")

    def _connected(self) -> None:
        self._connected_at = self._clock.now()

    def _turn(self) -> None:
        wait = min(self._tick_due - monotonic(), self._zones.wakes_at - self._clock.now(), TICK)
        arrivals = self._inbox.take(0 if self._more_chores else max(0, wait), COMMIT_BYTES)
        self._more_chores, chores_due = False, self._more_chores and not self._inbox
        with self._surviving():
            self._take([arrival for arrival in arrivals if arrival.topic.zone != ADMIN])
        with self._surviving():
            self._fuse()
        if not monotonic() < self._tick_due <= monotonic() + TICK:
            self._tick_due, chores_due = monotonic() + TICK, True
            self._tick()
        if chores_due:
            with self._surviving(), self._store.transaction():
                self._more_chores = self._do_chores()
        for arrival in arrivals:
            if arrival.topic.zone == ADMIN and arrival.topic.kind == "status":
                with self._surviving():
                    self._answer_status(arrival.topic.node)

    def _take(self, arrivals: Sequence[Arrival]) -> None:
        for (node, reason), count in self._inbox.take_refusals().items():
            self._fleet.refuse(node, reason, count)
        if not arrivals:
            return
        acks, reported = self._intake.take(arrivals)
        for (zone, node, _), ack in acks:
            self._link.publish(self._topics.to_node(zone, node, "ack"), encode(ack))
        if reported:
            self._store_error = ""
        self._zones.line_up(reported, self._clock.now())

    def _fuse(self) -> None:
        now = self._clock.now()
        changes, self._fleet.changes = self._fleet.changes, []
        if changes:
            self._zones.reconsider(now)
        elif self._zones.wakes_at > now:
            return
        for change in changes:
            self._announce(change)
        with self._store.transaction():
            for news in self._zones.fuse_ready(now):
                if isinstance(news, HealthChange):
                    changes.append(news)
                    self._fleet.take_change(news)
                    self._announce(news)
                else:
                    self._link.publish(self._topics.fused(news[0]), encode(news[1]))
            self._store.add_changes(changes)

    def _announce(self, change: HealthChange) -> None:
        self._link.publish(self._topics.health(change.zone), encode(change))
        source = "/".join(filter(None, (change.zone, change.node, change.sensor, change.channel)))
        level = logging.INFO if change.state in ("ok", "online") else logging.WARNING
        log.log(level, "%r is %s: %s", source, change.state, change.reason)

    def _tick(self) -> None:
        before = self._clock.base.offset
        self._clock.look_at_system()
        # Without NTP of its own, a gateway goes by most of its nodes' NTP.
        agreed = self._fleet.clock_offset(self._clock.base.offset)
        if self._clock.base.source != "ntp" and abs(agreed - self._clock.base.offset) > 2 * CLOCK_TOLERANCE:
            self._clock.hear(now := monotonic(), now, now + agreed, "gateway")
        if abs(shift := self._clock.base.offset - before) > CLOCK_TOLERANCE:
            log.warning("the time moved by %+.1f s", shift)
            self._connected()
        self._fleet.sweep(self._clock.now(), self._connected_at if self._link.connected else math.inf)

    def _do_chores(self) -> bool:
        """True if there may be more to do."""
        more_history = self._zones.fuse_history(self._clock.now())
        more_old = retire_old(self._store, self._settings.retention.total_seconds())
        excess = retire_excess(self._store, self._settings.store_mb << 20)
        if excess and not self._retired_early:
            log.warning("the store has reached store_mb; the oldest windows are deleted before their time")
        self._retired_early += excess
        self._save(everything=False)
        return more_history or more_old or bool(excess)

    def _save(self, everything: bool) -> None:
        self._zones.save(everything)
        if everything or monotonic() >= self._nodes_save_due:
            self._nodes_save_due = monotonic() + NODES_SAVE_PERIOD
            self._store.save_age()
            for node in self._fleet.unsaved:
                self._store.save("node", node, encode(self._fleet.nodes[node]))
            self._fleet.unsaved.clear()
            for node in self._fleet.forget_all_but(self._store.missing_windows().keys()):
                self._store.forget("node", node)

    def _answer_status(self, operator: str) -> None:
        problems = [f"the store cannot be written ({self._store_error}); nodes keep their windows"] * bool(
            self._store_error
        )
        if self._retired_early:
            problems.append(f"the store has reached store_mb; {self._retired_early} old windows were deleted early")
        zones, refused = list(self._settings.zones), dict(self._fleet.refused)
        gateway = GatewayReport(self._id, zones, self._intake.clock_source, refused, problems)
        missing = self._store.missing_windows()
        nodes = (self._fleet.report(record, missing.get(node, 0)) for node, record in sorted(self._fleet.nodes.items()))
        parts = list(batches(nodes)) or [[]]
        for number, part in enumerate(parts):
            report = FleetReport(VERSION, gateway, number, len(parts), part)
            self._link.publish(self._topics.answer(operator, "status"), encode(report))

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """What is not stored is not acknowledged, so nodes send it again; the loop only has to go on."""
        try:
            yield
        except sqlite3.Error as error:
            if not self._store_error:
                log.error("the store cannot be written (%s); nodes keep their windows", error)
            self._store_error = str(error)
        except Exception:
            log.exception("internal error; carrying on")
