"""State representations, or models: maps from the history to one of finitely many states.

This is the φ of Maillard, Munos and Ryabko (2011). Each is computed by a machine with a small
memory, which it updates at every step. They nest: `window(3, product(grid(8), action(2)))` is the
last three cells and actions.
"""

from jaxrl_sel._util.jax_defaults import export_under_defaults
from jaxrl_sel.representations.custom import function, machine
from jaxrl_sel.representations.families import orders, resolutions, stack, subsets
from jaxrl_sel.representations.learned import learn_aggregation, learn_memory
from jaxrl_sel.representations.memories import automaton, product, window
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.readers import (
    action,
    bins,
    constant,
    features,
    grid,
    identity,
    lookup,
    reward,
)

__all__ = [
    "Representation",
    "action",
    "automaton",
    "bins",
    "constant",
    "features",
    "function",
    "grid",
    "identity",
    "learn_aggregation",
    "learn_memory",
    "lookup",
    "machine",
    "orders",
    "product",
    "resolutions",
    "reward",
    "stack",
    "subsets",
    "window",
]

export_under_defaults(globals())
