"""The whole system on one machine: emulated sensors, real node and gateway processes, and a live view."""
