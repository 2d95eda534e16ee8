"""From serial bytes to samples: a driver for each sensor family, the port that feeds it, and emulators."""
