"""State representations: finite-state machines over the history."""

from jaxrl_sel.representations.machines import lookup, window

__all__ = ["lookup", "window"]
