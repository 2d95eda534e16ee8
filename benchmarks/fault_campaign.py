"""Runs the fault campaign at full length: `python -m benchmarks.fault_campaign [FAULTS] [SEED]`, as root."""

import sys
import tempfile
from pathlib import Path

from tests.campaign import Campaign
from tests.rig import Rig


def main(faults=1000, seed=0):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder), "mosquitto", window="200ms") as rig:
        account = Campaign(rig, seed).run(faults, pause=0.8)
        tracebacks = [
            service.log.partition("Traceback")[2][:1500] for service in rig.services if "Traceback" in service.log
        ]
    print("| Fault | Times |\n|---|---|")
    for kind, times in account.faults.most_common():
        print(f"| {kind} | {times} |")
    failures = account.lost, account.repeated, account.gaps, account.mistimed, account.crashes, tracebacks
    print("\n| Faults | Seconds | Closed | Stored | Lost | Twice | Skipped | Wrong time | Crashes | Tracebacks |")
    print("|---" * 10 + "|")
    figures = faults, round(account.seconds), account.closed, account.stored, *map(len, failures)
    print("| " + " | ".join(map(str, figures)) + " |")
    if any(failures):
        sys.exit(f"failed: {[list(failure)[:5] for failure in failures]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
