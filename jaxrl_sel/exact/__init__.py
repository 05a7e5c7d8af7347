"""Gain, bias and diameter of a finite world, in float64 on the host."""

from typing import Protocol

import numpy as np

from jaxrl_sel.exact.gain import solve_table
from jaxrl_sel.exact.table import Optimum, Table
from jaxrl_sel.exact.travel import diameter_of_table

__all__ = ["Optimum", "Table", "diameter", "solve"]


class Finite(Protocol):
    """A world that can give its MDP, as a `FiniteWorld` does."""

    def table(self) -> Table: ...


def solve(env: Finite) -> Optimum:
    """Computes the optimal gain, a bias and an optimal policy of a finite world.

    In a communicating MDP they solve the average-reward Bellman equation,

        g* + h(s) = max over a of r(s, a) + P(s, a)·h.

    Periodic and non-communicating MDPs are solved too. The work is done on the host in float64,
    and in decimal arithmetic where rounding could matter.

    Args:
      env: a finite world. If its state is hidden, the solution is for an agent that sees it.

    Returns:
      An `Optimum`, in the user's units: the `gain` g* from the start, the `bias` h [S], a `policy`
      [S], the optimal `gains` [S] from each state, and the Bellman `gaps` [S, A]. An action that
      is not available is never the policy's, and its gap is inf.

    Example:
      >>> optimum = js.solve(js.envs.river_swim(6))
      >>> print(f"{optimum.gain:.3f}", optimum.policy)
      0.917 [1 1 1 1 1 1]
    """
    optimum = solve_table(env.table())
    if (available := getattr(env, "available", None)) is None:
        return optimum
    available, policy = np.asarray(available), optimum.policy
    # In the table, an unavailable action is a copy of its state's first available one.
    policy = np.where(available[np.arange(len(policy)), policy], policy, available.argmax(1))
    return optimum._replace(policy=policy, gaps=np.where(available, optimum.gaps, np.inf))


def diameter(env: Finite) -> float:
    """Computes the diameter D of a finite world, which appears in UCRL2's regret bound.

        D = max over s and s' of min over policies of E[steps from s to s'].

    It takes a few sparse linear solves for each state, on the host.

    Args:
      env: a finite world.

    Returns:
      The diameter, or inf if some state cannot be reached from some other.

    Example:
      >>> ring = js.envs.tabular(np.eye(4)[[1, 2, 3, 0], None], R=[0, 0, 0, 1])
      >>> js.diameter(ring)
      3.0
    """
    return diameter_of_table(env.table())
