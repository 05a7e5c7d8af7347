"""Learners. Each factory returns a pytree to hand to `simulate` or `sweep`."""

from jaxrl_sel.agents.beliefs import beliefs
from jaxrl_sel.agents.best_lower_bound import blb
from jaxrl_sel.agents.fixed import optimal, uniform
from jaxrl_sel.agents.optimism import optimistic
from jaxrl_sel.agents.represented import on
from jaxrl_sel.agents.stopping import Outlook, class_doubling, pair_doubling, replan_test
from jaxrl_sel.agents.ucrl import c_ucrl2, tight_ucrl, ucrl2

__all__ = [
    "Outlook",
    "beliefs",
    "blb",
    "c_ucrl2",
    "class_doubling",
    "on",
    "optimal",
    "optimistic",
    "pair_doubling",
    "replan_test",
    "tight_ucrl",
    "ucrl2",
    "uniform",
]
