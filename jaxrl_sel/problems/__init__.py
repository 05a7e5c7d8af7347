"""Worlds that come with candidate representations."""

from jaxrl_sel.problems.continuous import discretisation, hilltop
from jaxrl_sel.problems.histories import load_unload, lock, markov_order
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.problems.vectors import feature_selection, fishery

__all__ = [
    "Problem",
    "discretisation",
    "feature_selection",
    "fishery",
    "hilltop",
    "load_unload",
    "lock",
    "markov_order",
]
