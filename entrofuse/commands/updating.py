"""What `deploy` and `rollback` share: their options, and following a signed order to its end."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from entrofuse.commands.options import DURATION, INPUT_FILE
from entrofuse.commands.service import config_option
from entrofuse.terminal import printable
from entrofuse_gateway.settings import read_operator_settings
from entrofuse_wire.operator_link import Operator, operating
from entrofuse_wire.orders import MAX_TARGETS, Submission, Targets, describe
from entrofuse_wire.reports import NodeReport, RolloutReport
from entrofuse_wire.submitting import submit

FIRST_NODE_SECONDS = 3.0  # that `--wait` gives a node to come online, when none is
RETURN_SECONDS = 20.0  # and to come back, when all that were online have gone


def order_options(command: Callable[..., None]) -> Any:
    options = [
        click.option("--key", type=INPUT_FILE, required=True, help="The signing.key. It never leaves this machine."),
        config_option,
        click.option("--zone", "zones", multiple=True, help="Only this zone's nodes; may be repeated."),
        click.option("--node", "nodes", multiple=True, help="Only this node; may be repeated."),
        click.option("--wait", is_flag=True, help="Show progress, and fail unless every online node takes it."),
        click.option("--timeout", type=DURATION, default="10m", help="The longest wait, besides the soak."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def say(line: str, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "no nodes"


class Session:
    def __init__(self, operator: Operator, targets: Targets) -> None:
        self.targets = targets
        self.fleet = operator.fleet()
        self._operator = operator
        known = [node for report in self.fleet for node in report.nodes]
        self.nodes: list[NodeReport] = [node for node in known if targets.include(node.zone, node.id)]
        zones = {node.zone for node in known} | {zone for report in self.fleet for zone in report.gateway.zones}
        for kind, names, real in (("zone", targets.zones, zones), ("node", targets.nodes, {n.id for n in known})):
            if strange := [name for name in names if name not in real]:
                raise ValueError(f"no gateway knows a {kind} {strange[0]!r}; `entrofuse status` lists them")

    def send(self, submission: Submission, bundle: bytes, wait: bool, timeout: timedelta) -> None:
        what = describe(submission.offer.read())
        rounds = submit(self._operator, self.fleet, submission, bundle)
        next(rounds)
        say(f"{what} is signed and rolling out." + ("" if wait else " Follow it with `entrofuse status`."))
        if wait:
            self._judge(what, self._follow(rounds, timeout.total_seconds() + (submission.soak or 0)))

    def _follow(self, rounds: Iterator[list[RolloutReport]], seconds: float) -> list[RolloutReport]:
        started = busy_at = time.monotonic()
        patience = RETURN_SECONDS if any(node.online for node in self.nodes) else FIRST_NODE_SECONDS
        shown = ""
        while True:
            reports, now = next(rounds), time.monotonic()
            counts = _counts(reports)
            if (line := f"{', '.join(sorted({report.state for report in reports}))}: {tally(counts)}") != shown:
                say(shown := line)
            if not all(report.settled for report in reports):
                busy_at = now
            elif set(counts) - {"offline"} or now - busy_at > patience:
                return reports
            if now - started > seconds:
                _tell_reasons(reports)
                raise ValueError(f"still not finished after {seconds:.0f} s; the rollout goes on")

    def _judge(self, what: str, reports: Sequence[RolloutReport]) -> None:
        counts = _counts(reports)
        _tell_reasons(reports)
        if stopped := [report for report in reports if report.reason]:
            raise ValueError(f"{what} {'halted' if stopped[0].state == 'halted' else 'is held'}: {stopped[0].reason}")
        if others := {state: count for state, count in counts.items() if state not in ("done", "offline")}:
            raise ValueError(f"not every online node took {what}: {tally(others)}")
        if not counts["done"] and any(node.online for node in self.nodes):
            raise ValueError(f"no node took {what} before going offline; each is offered it when it returns")
        if not counts["done"] and any(report.gateway and report.gateway.state != "done" for report in reports):
            raise ValueError(f"the gateway did not take {what}, and no node is online")
        if not counts["done"]:
            say("No node is online, so none has it yet. Each is offered it when it comes online.", err=True)
        elif counts["offline"]:
            say(f"Every online node took it. {counts['offline']} offline will be offered it on returning.")
        else:
            say("Every node took it.")


@contextmanager
def session(config: Path, zones: Sequence[str], nodes: Sequence[str]) -> Iterator[Session]:
    if len(zones) + len(nodes) > MAX_TARGETS:
        raise click.UsageError(f"name at most {MAX_TARGETS} zones and nodes at a time")
    with operating(read_operator_settings(config)) as operator:
        yield Session(operator, Targets(tuple(sorted(set(zones))), tuple(sorted(set(nodes)))))


def _counts(reports: Sequence[RolloutReport]) -> Counter[str]:
    return sum((Counter(report.counts) for report in reports), Counter())


def _tell_reasons(reports: Sequence[RolloutReport]) -> None:
    for report in reports:
        for name, progress in [*report.nodes.items(), ("the gateway", report.gateway)]:
            if progress and progress.reason:
                say(f"{name}: {progress.state}: {progress.reason}", err=True)
