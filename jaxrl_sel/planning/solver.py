"""What a solver is, and the plain one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.confidence.region import BuiltSet, Region
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.planning.value_iteration import Backup, Solution, evi


class PlanningProblem(NamedTuple):
    """What the optimistic planner asks of its solver at the start of an episode.

    Attributes:
      region: The confidence region. `region.build()` gives its bounds, and `region.estimate` has
        the empirical MDP and the time.
      bias: The bias of the last solution, to start from. Zeros at the first plan.
      tolerance: The accuracy that is asked for in the gain, 1/√t.
      max_sweeps: The agent's cap on the sweeps of value iteration.
      memory: The solver's memory from the last plan, or None.
    """

    region: Region
    bias: Float[Array, " S"]
    tolerance: float | Array
    max_sweeps: int | Array
    memory: Any = None

    def evi(self, backup: Backup) -> Solution:
        """Runs `evi` with this start, tolerance and cap, on the real and reachable states.

        Args:
          backup: Maps a bias [S] to action values [S, A].

        Returns:
          Its solution.
        """
        estimate = self.region.estimate
        return evi(
            backup,
            self.bias,
            self.tolerance,
            n_states=estimate.n_states,
            reachable=estimate.reachable,
            max_sweeps=self.max_sweeps,
        )


class Solved(NamedTuple):
    """A solver's answer.

    Attributes:
      solution: The agent plays greedily on its `values`, and keeps its `bias` for the next plan.
      built: What `problem.region.build()` gave. The stop rules and `coverage=True` read its bounds.
      memory: The solver's memory for the next plan, if it has `init`.
      notes: Arrays to record at checkpoints, by name.
    """

    solution: Solution
    built: BuiltSet
    memory: Any = None
    notes: Mapping[str, Array] | None = None


class Solver(Protocol):
    """Finds an optimistic policy in a confidence region. `optimistic(solver=...)` takes one.

    It maps a `PlanningProblem` to a `Solved`, under `jit`. A plain function will do, or a callable
    pytree, whose numbers can change without recompiling. To keep a memory from plan to plan, give
    it a method `init(spec)` that makes the first.

    Example:
      >>> def discounted(problem):
      ...     built = problem.region.build()
      ...     solution = problem.evi(lambda bias: built.bounds.backup(0.99 * bias))
      ...     return js.planning.Solved(solution, built)
      >>> js.agents.optimistic(js.confidence.laplace, solver=discounted)
      <optimistic (laplace): delta=0.05, solver=discounted, ...>
    """

    def __call__(self, problem: PlanningProblem, /) -> Solved: ...


@pytree
class Evi:
    """The plain solver: it builds the whole set, and runs extended value iteration on it."""

    traits = AgentTraits(reads_crowded_rows=True)

    def __call__(self, problem: PlanningProblem) -> Solved:
        built = problem.region.build()
        return Solved(problem.evi(built.bounds.backup), built)
