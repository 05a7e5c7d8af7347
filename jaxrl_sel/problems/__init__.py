"""Problems of selecting a state representation: worlds that come with candidate models.

A model is Markov if the reward and its next state depend on the history only through its state and
the action. A selector is not told which candidates are. `js.problem` makes a problem of any world.
"""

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
