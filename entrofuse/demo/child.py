"""Runs an `entrofuse` command that stops when the demo does, even if the demo is killed."""

import os
import signal
import threading

from entrofuse.cli import main


def _stop_with_parent() -> None:
    os.read(0, 1)  # the demo holds the other end, and never writes
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main(prog_name="entrofuse")
