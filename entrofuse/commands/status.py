import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import msgspec

from entrofuse.commands.service import config_option
from entrofuse_gateway.settings import read_operator_settings
from entrofuse_wire.operator_link import operating
from entrofuse_wire.reports import GatewayReport, NodeReport
from entrofuse_wire.times import iso_time


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print everything that is known, as JSON.")
def command(config: Path, as_json: bool) -> None:
    """Ask the gateways how their nodes are. Of the settings file, only the broker's keys are needed."""
    with operating(read_operator_settings(config)) as operator:
        reports = operator.fleet()
    gateways = list({report.gateway.id: report.gateway for report in reports}.values())
    nodes = sorted((node for report in reports for node in report.nodes), key=lambda node: (node.zone, node.id))
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins({"nodes": nodes, "gateways": gateways}), indent=2))
        return
    for line in _lines(nodes, gateways):
        click.echo("".join(letter if letter.isprintable() else "?" for letter in line))  # nodes' text stays text


def _lines(nodes: Sequence[NodeReport], gateways: Sequence[GatewayReport]) -> Iterator[str]:
    rows = [("NODE", "ZONE", "STATE", "LAST SEEN", "BACKLOG", "MODEL")] + [
        (
            node.id,
            node.zone,
            "online" if node.online else "offline",
            iso_time(int(node.last_seen.timestamp())),
            str(node.backlog),
            node.model or "-",
        )
        for node in nodes
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip() if nodes else "No node has been heard from yet."
    troubles = [f"{node.id}: {trouble}" for node in nodes for trouble in _troubles(node)]
    for gateway in gateways:
        troubles += [f"gateway: {trouble}" for trouble in [*gateway.problems, *_counts("refused", gateway.refused)]]
    if troubles:
        yield from ("", "Needs attention:", *(f"  {trouble}" for trouble in troubles))


def _troubles(node: NodeReport) -> Iterator[str]:
    for name, sensor in node.sensors.items():
        if node.online and sensor.state not in ("ok", "starting", "warming", "sleeping"):
            yield f"sensor {name} is {sensor.state}: {sensor.detail}"
    yield from (f"{source} is {state}" for source, state in node.flagged.items())
    yield from node.problems
    yield from _counts("lost windows", node.lost)
    if node.missing > node.backlog + sum(node.lost.values()):
        yield f"{node.missing} of its windows are not in the store"
    yield from _counts("refused messages", node.refused)


def _counts(what: str, counts: dict[str, int]) -> Iterator[str]:
    if counts:
        yield f"{what}: {', '.join(f'{count} {reason}' for reason, count in counts.items())}"
