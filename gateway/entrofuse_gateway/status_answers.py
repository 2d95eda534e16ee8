"""Answers an operator's `status`."""

from entrofuse_gateway.inbox import Arrival
from entrofuse_gateway.parts import Part
from entrofuse_wire.messages import VERSION, batches, encode
from entrofuse_wire.reports import FleetReport


class StatusAnswers(Part):
    request_kinds = ("status",)

    def received(self, arrival: Arrival) -> None:
        core = self.core
        gateway, missing = core.report(), core.store.missing_windows()
        nodes = (core.fleet.report(record, missing.get(node, 0)) for node, record in sorted(core.fleet.nodes.items()))
        parts = list(batches(nodes)) or [[]]
        for number, part in enumerate(parts):
            report = FleetReport(VERSION, gateway, number, len(parts), part)
            core.link.publish(core.settings.topics.answer(arrival.topic.node, "status"), encode(report))
