"""Learners. Each factory returns a pytree to hand to `simulate` or `sweep`."""

from jaxrl_sel.agents.best_lower_bound import blb
from jaxrl_sel.agents.fixed import optimal, uniform
from jaxrl_sel.agents.optimism import optimistic, pair_doubling
from jaxrl_sel.agents.represented import on
from jaxrl_sel.agents.ucrl import c_ucrl2, ucrl2

__all__ = ["blb", "c_ucrl2", "on", "optimal", "optimistic", "pair_doubling", "ucrl2", "uniform"]
