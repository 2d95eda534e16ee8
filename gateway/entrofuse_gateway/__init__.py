"""The gateway: stores windows once, lines them up by zone and fuses them."""
