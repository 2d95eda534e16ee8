"""Two gateways on a three-node RabbitMQ 4 cluster, with a broker and a gateway killed under load.

`python -m benchmarks.cluster RABBITMQ_BIN`, where that folder holds `rabbitmq-server`. All of it stays on loopback.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.rig import Rig, Service, free_port, is_listening
from tests.waiting import wait_for

ZONES = {"east": ["east-1", "east-2"], "west": ["west-1", "west-2"]}  # by gateway
NODES_PER_ZONE = 3
NAMES = [f"rabbit{n}@localhost" for n in range(3)]
SETTINGS = """
listeners.tcp = none
mqtt.listeners.tcp.1 = 127.0.0.1:{port}
mqtt.allow_anonymous = true
distribution.listener.interface = 127.0.0.1
cluster_formation.peer_discovery_backend = classic_config
"""


class Rabbit(Service):
    def kill(self):
        """Its start script does not hand its process over to Erlang."""
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.send_signal(signal.SIGKILL)
        super().kill()


def start_cluster(rig, programs):
    epmd_port = free_port()
    shared = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": rig.folder, "ERL_EPMD_PORT": epmd_port}
    rig.run(
        Service([programs / "epmd", "-address", "127.0.0.1", "-port", epmd_port], rig.folder / "epmd.log", epmd_port)
    )
    (rig.folder / "plugins").write_text("[rabbitmq_mqtt].")
    (rig.folder / ".erlang.cookie").write_text(os.urandom(16).hex())
    (rig.folder / ".erlang.cookie").chmod(0o400)
    members = "".join(f"cluster_formation.classic_config.nodes.{n} = {name}\n" for n, name in enumerate(NAMES, 1))
    rabbits = []
    for name in NAMES:
        port, config = free_port(), rig.folder / f"{name}.conf"
        config.write_text(SETTINGS.format(port=port) + members)
        variables = shared | {
            "RABBITMQ_NODENAME": name,
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_MNESIA_BASE": rig.folder / "data",
            "RABBITMQ_LOG_BASE": rig.folder / "logs",
            "RABBITMQ_ENABLED_PLUGINS_FILE": rig.folder / "plugins",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        environment = ["env", *(f"{key}={value}" for key, value in variables.items())]
        rabbits.append(rig.run(Rabbit([*environment, programs / "rabbitmq-server"], rig.folder / f"{name}.log")))
        rabbits[-1].mqtt = port
    wait_for(lambda: all(is_listening(rabbit.mqtt) for rabbit in rabbits), 300)
    status = subprocess.check_output([*environment, "rabbitmqctl", "cluster_status", "--formatter", "json"])
    status = json.loads(status)
    assert sorted(status["running_nodes"]) == NAMES
    return rabbits, status["versions"][NAMES[0]]["rabbitmq_version"]


def main(programs):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder), window="500ms") as rig:
        rabbits, version = start_cluster(rig, programs)
        urls = [f"mqtt://127.0.0.1:{rabbit.mqtt}" for rabbit in rabbits]
        rig.command("keygen", "--out", "keys")
        levels = "".join(f"{level},{'high' if level > 50 else 'low'}\n" for level in range(100))
        (rig.folder / "air.csv").write_text(f"pm2_5,air\n{levels}")
        rig.command("train", "air.csv", "--label", "air", "--features", "pm2_5", "--out", "air.efm")
        gateways = {name: rig.gateway(name, broker=urls, zones=zones) for name, zones in ZONES.items()}
        nodes = {
            f"{zone}-{n}": rig.node(f"{zone}-{n}", broker=urls, zone=zone, trust=["keys/signing.pub"])
            for zones in ZONES.values()
            for zone in zones
            for n in range(NODES_PER_ZONE)
        }

        def run_for(windows):
            wanted = {node: len(node.closed) + windows for node in nodes.values()}
            wait_for(lambda: time.sleep(0.2) or all(len(node.closed) >= n for node, n in wanted.items()), 120)

        def status():
            return json.loads(rig.command("status", "--config", "east.toml", "--json"))

        def stored():
            return Counter((row["node"], row["boot"], int(row["seq"])) for name in ZONES for row in rig.export(name))

        run_for(20)
        in_use = next(r for r in rabbits if f":{r.mqtt}" in gateways["west"].log.rpartition("broker connected")[2])
        in_use.kill()
        run_for(10)
        gateways["east"].kill()
        run_for(20)
        gateways["east"].start()
        run_for(20)
        closed = {(name, *key) for name, node in nodes.items() for key in node.closed}
        with suppress(AssertionError):  # what has not come by then is reported as lost
            wait_for(lambda: closed <= stored().keys(), 150)
        counts = stored()
        online = sum(node["online"] for node in status()["nodes"])
        rig.command("deploy", "air.efm", "--key", "keys/signing.key", "--config", "east.toml", "--wait")
        updated = sum(bool(node["model"]) for node in status()["nodes"])
        rig.gateway("rival", broker=urls, zones=["west-1"])
        clash = wait_for(lambda: (count := str(status()["gateways"]).count("also claims")) > 1 and count, 60)
    lost, twice = len(closed - counts.keys()), sum(count > 1 for count in counts.values())
    print("| RabbitMQ | Closed | Lost | Stored twice | Online in `status` | Took the model | Clash reported by |")
    print("|---" * 7 + "|")
    fleet = f"{online} of {len(nodes)} | {updated} of {len(nodes)}"
    print(f"| {version} | {len(closed):,} | {lost} | {twice} | {fleet} | {clash} gateways |")
    sys.exit(bool(lost or twice))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
