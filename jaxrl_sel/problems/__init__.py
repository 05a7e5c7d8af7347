"""Worlds that come with candidate representations."""

from jaxrl_sel.problems.hidden import Problem, markov_order

__all__ = ["Problem", "markov_order"]
