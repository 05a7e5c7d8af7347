"""Extended value iteration, and the solvers that run it for the optimistic planner."""

from jaxrl_sel._util.jax_defaults import export_under_defaults
from jaxrl_sel.planning.audit import Audited
from jaxrl_sel.planning.derivatives import evi
from jaxrl_sel.planning.lazy import LazyEvi
from jaxrl_sel.planning.solver import Evi, PlanningProblem, Solved, Solver
from jaxrl_sel.planning.value_iteration import Solution, greedy

__all__ = [
    "Audited",
    "Evi",
    "LazyEvi",
    "PlanningProblem",
    "Solution",
    "Solved",
    "Solver",
    "evi",
    "greedy",
]

export_under_defaults(globals())
