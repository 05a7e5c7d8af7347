"""Checks, files and pytrees: helpers that know nothing of reinforcement learning."""
