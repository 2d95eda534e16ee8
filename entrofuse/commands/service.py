"""What the long-running commands share: their options, their log and a clean stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable

import click

from entrofuse.commands.options import INPUT_FILE

config_option = click.option("--config", type=INPUT_FILE, required=True, help="The settings file, in TOML.")
verbose_option = click.option("--verbose", is_flag=True, help="Also log each window.")


def start_log(verbose: bool) -> None:
    logging.Formatter.converter = time.gmtime
    logging.raiseExceptions = False  # a log on a full disk must not matter
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ")
    for package in ("entrofuse_bridge", "entrofuse_edge", "entrofuse_gateway", "entrofuse_wire"):
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)


def on_stop_signal(stop: Callable[[], None], *others: signal.Signals) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, *others):
        # From a thread, since the interrupted code may hold the very lock that `stop` needs.
        signal.signal(number, lambda *_: threading.Thread(target=stop).start())
