"""Extended value iteration, for any backup."""

from jaxrl_sel.planning.value_iteration import Solution, evi, greedy

__all__ = ["Solution", "evi", "greedy"]
