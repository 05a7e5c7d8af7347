"""Runs agents in worlds. It knows only the protocols in `core`."""
