"""The same job as a Node-RED flow, with statistics only: serial in, one function, MQTT out."""

import json
import subprocess

STATISTICS = """
const row = msg.payload.split(",").map(Number);
if (row.length !== 8 || row.some(Number.isNaN)) return null;
const rows = context.get("rows") || [];
rows.push(row);
context.set("rows", rows.length < 256 ? rows : []);
if (rows.length < 256) return null;
const channels = row.map((_, c) => {
    const values = rows.map((each) => each[c]);
    const mean = values.reduce((a, b) => a + b) / 256;
    const std = Math.sqrt(values.reduce((a, b) => a + (b - mean) ** 2, 0) / 256);
    return { mean, std, min: Math.min(...values), max: Math.max(...values) };
});
return { payload: JSON.stringify({ count: 256, channels }) };
"""


def install(folder):
    if not (folder / "node_modules/node-red").exists():
        folder.mkdir(parents=True, exist_ok=True)
        packages = ["node-red@4", "node-red-node-serialport"]
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *packages], check=True)


def command(installed, folder, port, broker_port):
    serial = {"serialport": str(port), "serialbaud": "115200", "databits": "8", "parity": "none", "stopbits": "1"}
    flow = [
        {"id": "tab", "type": "tab"},
        {"id": "port", "type": "serial-port", "newline": "\\n", "bin": "false", "out": "char", **serial},
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker_port, "autoConnect": True},
        {"id": "in", "z": "tab", "type": "serial in", "serial": "port", "wires": [["stats"]]},
        {"id": "stats", "z": "tab", "type": "function", "func": STATISTICS, "outputs": 1, "wires": [["out"]]},
        {"id": "out", "z": "tab", "type": "mqtt out", "broker": "broker", "topic": "peer/node-red", "qos": "1"},
    ]
    (folder / "flows.json").write_text(json.dumps(flow))
    # No editor, no listener, and nothing reported to its makers.
    settings = {
        "httpAdminRoot": False,
        "httpNodeRoot": False,
        "telemetry": {"enabled": False},
        "credentialSecret": False,
    }
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
    return ["node", installed / "node_modules/node-red/red.js", "--userDir", folder, folder / "flows.json"]
