"""Extended value iteration, for any backup."""

from jaxrl_sel._util.jax_defaults import export_under_defaults
from jaxrl_sel.planning.value_iteration import Solution, evi, greedy

__all__ = ["Solution", "evi", "greedy"]

export_under_defaults(globals())
