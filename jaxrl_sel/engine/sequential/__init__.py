"""The CPU's schedule: one seed at a time on each core."""
