"""The GPU's schedule: all seeds at once, a block of steps at a time."""
