"""Models over the air: a thread that takes offers, beside a loop that never waits for it."""
