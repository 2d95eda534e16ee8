"""Tells systemd that a service is making progress. Outside systemd it does nothing."""

import math
import os
import socket
import time
from contextlib import suppress

PERIOD = 5.0


class Watchdog:
    def __init__(self) -> None:
        self._address = os.environ.get("NOTIFY_SOCKET", "")
        self._fed_at = -math.inf

    def feed(self) -> None:
        """Call from the loop that does the work, so that a hung loop stops the calls."""
        if self._address and time.monotonic() - self._fed_at >= PERIOD:
            self._fed_at = time.monotonic()
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as notify:
                notify.sendto(b"READY=1\nWATCHDOG=1", address)
