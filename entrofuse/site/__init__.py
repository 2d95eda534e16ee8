"""Sets a fleet up: certificates, the broker's rules, systemd units, and the check that it all works."""
