"""What it costs to get data out: `export`, a Prometheus scrape, and Home Assistant's messages. All data is simulated.

The peers are scripts that a user might write on the same store. They look up no annotations or verdicts.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.integrations.bench import running
from tests.integrations.stores import add, annotate, filling
from tests.rig import ENTROFUSE, reading

CHANNELS = ("pm1", "pm2_5", "pm10", "temperature", "humidity")
# A small parent, since a child's peak memory starts from its parent's.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
ROWS = """
import csv, json, sqlite3, sys, zlib
def rows():
    query = "SELECT zone, node, boot, packed FROM windows ORDER BY zone, slot"
    for *names, packed in sqlite3.connect("state/gateway.sqlite").execute(query):
        w = json.loads(zlib.decompress(packed))
        for sensor, channels in w["sensors"].items():
            for channel, r in channels.items():
                yield w["time"], w["seconds"], *names, w["seq"], sensor, channel, *r.values(), w["model"], w["label"]
"""
EXPORT = [*ENTROFUSE, "export", "--config", "gateway.toml", "--out"]
WAYS = {
    "`export`, CSV": [*EXPORT, "out.csv"],
    "Script with `csv`": [sys.executable, "-c", ROWS + "csv.writer(open('out.csv', 'w')).writerows(rows())"],
    "`export`, Parquet": [*EXPORT, "out.parquet"],
    "Script with pandas, Parquet": [
        *(sys.executable, "-c"),
        ROWS + "import pandas; pandas.DataFrame(rows()).rename(columns=str).to_parquet('out.parquet')",
    ],
}


def sensors(noise):
    return {"board": {channel: reading(noise.gauss(20, 3), noise.uniform(0.5, 2)) for channel in CHANNELS}}


def exports(folder, days):
    noise = random.Random(1)
    with filling(folder) as store:
        for minute in range(1440 * days):
            for node in range(10):
                add(store, minute, node=f"node-{node}", sensors=sensors(noise))
            if minute % 240 == 0:
                annotate(store, minute, minute + 30, "cooking")
    for way, command in WAYS.items():
        done = subprocess.run([sys.executable, "-c", MEASURED, *command], cwd=folder, capture_output=True, check=True)
        seconds, mebibytes = map(float, done.stdout.split())
        print(f"| {14_400 * days * len(CHANNELS):,} | {way} | {seconds:.2f} | {mebibytes:.0f} |", flush=True)


def cpu(action):
    started = time.process_time()
    action()
    return 1000 * (time.process_time() - started)


def fleet(folder, nodes):
    noise = random.Random(1)
    with running(folder) as bench:
        for number in range(nodes):
            bench.send(0, f"node-{number}", f"zone-{number // 10}", sensors=sensors(noise))
        bench.tick()
        busiest = max(cpu(lambda: bench.tell("tick")) for _ in range(60))
        bench.at(0)
        scrape, lines = cpu(bench.exposition), bench.exposition().count("\nentrofuse_")
    print(f"| {nodes:,} | {busiest:.0f} | {lines:,} | {scrape:.0f} |", flush=True)


if __name__ == "__main__":
    print("| Rows | Way | CPU, s | Peak memory, MiB |\n|---|---|---|---|")
    for days in (2, 20):
        with tempfile.TemporaryDirectory() as folder:
            exports(Path(folder), days)
    print("\n| Nodes | Busiest second of discovery, CPU ms | Series | Scrape, CPU ms |\n|---|---|---|---|")
    for nodes in (10, 1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            fleet(Path(folder), nodes)
