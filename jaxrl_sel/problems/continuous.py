"""Problems with continuous observations."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import numbers, whole
from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.traits import Entries
from jaxrl_sel.core.world import Outcome
from jaxrl_sel.envs.functions import from_function
from jaxrl_sel.problems.hidden import RichObservations, hidden_world, known_problem
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.representations import resolutions, window
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.readers import Bins, Constant, Grid

_UPSTREAM = (0, 1, 1, 0, 1, 0)
_POINTS = 2**21  # in [0, 1): few enough that no rounding takes one across a cell's edge


@pytree
class PointInCell(RichObservations):
    """Cuts [0, 1) into a cell for each state of `mdp`, and shows a uniform point of the cell."""

    def _point(self, cell: Array, key: jax.Array) -> Array:
        n_cells = self.mdp.n_states
        points_per_cell = _POINTS // n_cells
        # The third word is independent of the two that `mdp` draws from the same key.
        within = (jax.random.bits(key, (3,), np.uint32)[2] % points_per_cell).astype(np.int32)
        return ((cell * points_per_cell + within).astype(np.float32) + 0.5) / (
            points_per_cell * n_cells
        )

    def init(self, key: jax.Array) -> tuple[Array, Array]:
        return self.mdp.init(key)[0], jnp.float32(0)

    def step_with_entries(
        self, state: Array, action: Array, key: jax.Array
    ) -> tuple[Array, Outcome, Entries]:
        cell, outcome, entries = self.mdp.step_with_entries(state, action, key)
        return cell, outcome._replace(observation=self._point(cell, key)), entries

    def is_markov(self, model: Representation) -> bool | None:
        """Whether a grid has an edge at every boundary between cells. None for other models."""
        machine, n_cells = model.machine, self.mdp.n_states
        if not isinstance(machine, Grid | Bins | Constant):
            return None
        edges = np.arange(1, n_cells) / n_cells
        below, above = (machine.init(edges + side / 2 / _POINTS) for side in (-1, 1))
        return bool(np.all(below != above))


def discretisation(n_cells: int = 6, grids: Sequence[int] = (1, 2, 3, 4, 6, 8, 16, 48)) -> Problem:
    """Makes a river on [0, 1) whose hidden cells must be found. By default g* = 0.833351.

    The observation x is uniform in the current cell, and starts at 0. In each cell one of the two
    actions swims upstream: it moves up, stays or moves down with probability 0.6, 0.3 and 0.1, and
    earns 1 in the last cell. The other action moves down, and earns 1 with probability 0.1 in the
    first cell.

    Args:
      n_cells: the number of hidden cells. Their upstream actions repeat 0, 1, 1, 0, 1, 0.
      grids: the candidates are uniform grids of these sizes. Multiples of `n_cells` are Markov.

    Returns:
      The problem, with its world, its candidates and its gain.

    Example:
      >>> js.problems.discretisation(n_cells=6, grids=[4, 6, 8, 12]).markov
      (False, True, False, True)
    """
    cells = np.arange(whole("n_cells", n_cells, 2, 1000))
    upstream = np.resize(_UPSTREAM, len(cells))[:, None] == np.arange(2)
    steps = np.where(upstream[..., None], [1, 0, -1], -1)
    successors = np.clip(cells[:, None, None] + steps, 0, cells[-1])
    rewards = np.where(upstream, cells[:, None] == cells[-1], 0.1 * (cells[:, None] == 0))
    name = f"river on {len(cells)} hidden cells"
    env = PointInCell(hidden_world(name, successors, [0.6, 0.3, 0.1], rewards, 0, cells))
    return known_problem(env, [(m, env.is_markov(m)) for m in resolutions(_sizes("grids", grids))])


def _sizes(name: str, sizes: ArrayLike) -> list[int]:
    if not (listed := numbers(name, sizes, int).ravel().tolist()):
        raise ValueError(f"{name} must list at least one size")
    return listed


def _hilltop_init(key: jax.Array) -> tuple[Any, Array]:
    return (0.1, 0.0), jnp.float32(0.1)


def _hilltop_step(state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
    position, speed = state
    push = 0.02 * (action - 1) + 0.01 * jax.random.uniform(key, (), np.float32, -1, 1)
    speed = 0.9 * speed + 0.04 * (position - 0.6) + push
    moved = jnp.clip(position + speed, 0, 1)
    speed = jnp.where((moved > 0) & (moved < 1), speed, 0)
    return (moved, speed), moved, jnp.maximum(1 - jnp.abs(moved - 0.6) / 0.2, 0)


def hilltop(grids: Sequence[int] = (4, 8, 16, 32), windows: Sequence[int] = (1, 2, 3)) -> Problem:
    """Makes a ball to be held on a hilltop, which shows its position but not its speed.

    The three actions push left, not at all and right. The reward falls linearly from 1 at the top,
    x = 0.6, to 0 at a distance of 0.2. No candidate is Markov, most of their states cannot occur,
    and g* is unknown.

    Args:
      grids: the sizes of uniform grids over the position.
      windows: the candidates are the windows of these lengths over each grid.

    Returns:
      The problem, whose `gain` is None.

    Example:
      >>> js.problems.hilltop(grids=[8], windows=[1, 2])
      hilltop, with g* unknown
        0 <8 cells: 8 states>, not Markov
        1 <last 2 of 8 cells: 64 states>, not Markov
    """
    cells, lengths = resolutions(_sizes("grids", grids)), _sizes("windows", windows)
    models = [grid if length == 1 else window(length, grid) for grid in cells for length in lengths]
    env = from_function(_hilltop_init, _hilltop_step, 3, "hilltop")
    return known_problem(env, [(model, False) for model in models])
