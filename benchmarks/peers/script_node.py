"""The script that users write today: readline, scipy's KDE, `SVC.predict`, paho. Arguments: PORT BROKER_PORT MODEL."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
import serial
from scipy.stats import gaussian_kde

port, broker_port, model_path = sys.argv[1:]
model = pickle.loads(Path(model_path).read_bytes())
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", int(broker_port))
client.loop_start()
device, rows = serial.Serial(port, 115200), []
while True:
    try:
        row = [float(field) for field in device.readline().split(b",")]
    except ValueError:
        continue
    if len(row) == 8:
        rows.append(row)
    if len(rows) == 256:
        window, rows = np.array(rows), []
        densities = [gaussian_kde(column)(column) for column in window.T]
        entropy = [float(np.log((p**-0.5).sum() / p.sum()) / 1.5) for p in densities]
        label = str(model.predict([window.mean(axis=0)])[0])
        summary = {"count": 256, "mean": window.mean(axis=0).tolist(), "entropy": entropy, "label": label}
        client.publish("peer/script", json.dumps(summary), qos=1)
