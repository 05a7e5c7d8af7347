"""Gain, bias and diameter of a finite world, in float64 on the host."""

from typing import Protocol

from jaxrl_sel.exact.gain import Optimum, solve_table
from jaxrl_sel.exact.table import Table
from jaxrl_sel.exact.travel import diameter_of_table

__all__ = ["Optimum", "Table", "diameter", "solve"]


class Finite(Protocol):
    def table(self) -> Table: ...


def solve(env: Finite) -> Optimum:
    """The optimal gain from the start, with a bias [S] and an optimal policy [S].

    Periodic and non-communicating worlds are solved too. If the world's state is hidden, this is
    the solution for an agent that sees it.
    """
    return solve_table(env.table())


def diameter(env: Finite) -> float:
    """The longest of the shortest expected travel times from one state to another.

    It is inf if some state cannot be reached from some other. It takes a few sparse linear solves
    for each state.
    """
    return diameter_of_table(env.table())
