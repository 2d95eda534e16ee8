import random

from entrofuse_wire.messages import Reading, Window, moment

BOOT, NEXT_BOOT = "a" * 16, "b" * 16
START = 1_800_000_000


def typical_window(seq, clock="ntp", offset=START, channels=12):
    """A minute of a typical node: twelve channels."""
    noise = random.Random(seq).random
    readings = {f"channel_{n}": Reading(60, noise(), noise(), round(noise(), 1), 2.0, noise()) for n in range(channels)}
    return Window(seq, moment(offset + 60 * seq), 60, {"sensor": readings}, monotonic=60.0 * seq, clock=clock)
