"""State representations: finite-state machines over the history, which compose."""

from jaxrl_sel._util.jax_defaults import export_under_defaults
from jaxrl_sel.representations.custom import function, machine
from jaxrl_sel.representations.families import orders, resolutions, subsets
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
    "subsets",
    "window",
]

export_under_defaults(globals())
