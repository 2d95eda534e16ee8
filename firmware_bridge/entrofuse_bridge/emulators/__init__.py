"""Stand-ins for sensors, which put real wire bytes on a pseudo-terminal and answer commands as the devices do."""

from entrofuse_bridge.emulators.terminal import EmulatedSensor

__all__ = ["EmulatedSensor"]
