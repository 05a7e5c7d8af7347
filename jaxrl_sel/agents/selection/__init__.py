"""Agents that choose among state representations."""
