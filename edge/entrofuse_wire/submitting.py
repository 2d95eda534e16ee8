"""The operator's side of a rollout: hand an offer and its bundle to every gateway, then follow it."""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from entrofuse_wire.messages import VERSION, RefusedError, decode, encode
from entrofuse_wire.operator_link import Operator
from entrofuse_wire.orders import Fetch, Submission, burst
from entrofuse_wire.reports import FleetReport, Receipt, RolloutReport

ANSWER_SECONDS = 2.0
GATEWAY_SECONDS = 45.0  # long enough for one to restart
POLL_SECONDS = 0.3


def submit(
    operator: Operator, fleet: Sequence[FleetReport], submission: Submission, bundle: bytes
) -> Iterator[list[RolloutReport]]:
    """Once every gateway has it, yields each one's report, again and again. One that has lost it gets it again."""
    heard_at = {tuple(report.gateway.zones): time.monotonic() for report in fleet}
    while True:
        receipts = _receipts(operator, submission, len(heard_at))
        heard_at |= dict.fromkeys(receipts, time.monotonic())
        if time.monotonic() - min(heard_at.values()) > GATEWAY_SECONDS:
            raise ValueError(f"a gateway has not answered for {GATEWAY_SECONDS:.0f} s; see `entrofuse status`")
        if refusals := [receipt.refusal for receipt in receipts.values() if receipt.refusal]:
            raise ValueError(f"the gateway refused the update: {refusals[0]}")
        if wanted := [receipt.wanted for receipt in receipts.values() if receipt.wanted is not None]:
            for chunk in burst(Fetch(VERSION, submission.offer.id, min(wanted)), io.BytesIO(bundle)):
                operator.ask("chunk", chunk)
        elif len(receipts) == len(heard_at):
            yield [receipt.rollout for receipt in receipts.values() if receipt.rollout]
            time.sleep(POLL_SECONDS)


def _receipts(operator: Operator, submission: Submission, expected: int) -> dict[tuple[str, ...], Receipt]:
    receipts = {}
    operator.ask("deploy", encode(submission))
    for payload in operator.answers("deploy", ANSWER_SECONDS):
        with suppress(RefusedError):
            if (receipt := decode(payload, Receipt)).offer == submission.offer.id:
                receipts[tuple(receipt.zones)] = receipt
        if len(receipts) >= expected:
            break
    return receipts
