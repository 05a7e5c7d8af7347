"""Problems with continuous observations."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import numbers, whole
from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.traits import Entries
from jaxrl_sel.core.world import Outcome
from jaxrl_sel.envs.functions import from_function
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.problems.making import Disguised, hidden_world, known_problem
from jaxrl_sel.representations import resolutions, window
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.readers import Bins, Constant, Grid

_UPSTREAM = (0, 1, 1, 0, 1, 0)
_POINTS = 2**21  # in [0, 1): few enough that no rounding takes one across a cell's edge


@pytree
class Blurred(Disguised):
    """Shows a uniform point of the core's cell, with the cells side by side on [0, 1)."""

    def _point(self, cell: Array, key: jax.Array) -> Array:
        n_cells = self.core.n_states
        each = _POINTS // n_cells
        # A draw of three words shares none with the core's draw of two.
        within = (jax.random.bits(key, (3,), np.uint32)[2] % each).astype(np.int32)
        return ((cell * each + within).astype(np.float32) + 0.5) / (each * n_cells)

    def init(self, key: jax.Array) -> tuple[Array, Array]:
        return self.core.init(key)[0], jnp.float32(0)

    def step_with_entries(
        self, state: Array, action: Array, key: jax.Array
    ) -> tuple[Array, Outcome, Entries]:
        cell, outcome, entries = self.core.step_with_entries(state, action, key)
        return cell, outcome._replace(observation=self._point(cell, key)), entries

    def is_markov(self, model: Representation) -> bool | None:
        """A grid is if it has an edge wherever the cells have."""
        machine, n_cells = model.machine, self.core.n_states
        if not isinstance(machine, Grid | Bins | Constant):
            return None
        edges = np.arange(1, n_cells) / n_cells
        below, above = (machine.init(edges + side / 2 / _POINTS) for side in (-1, 1))
        return bool(np.all(below != above))


def discretisation(n_cells: int = 6, grids: Sequence[int] = (1, 2, 3, 4, 6, 8, 16, 48)) -> Problem:
    """A river on [0, 1) whose hidden cells must be found. By default g* = 0.833351.

    The observation x is uniform in its cell, and starts at 0. In each cell one of the two actions
    swims upstream: it moves up, stays or moves down with probability 0.6, 0.3 and 0.1, and pays 1
    in the last cell. The other moves down, and pays with probability 0.1 in the first.

    Args:
      n_cells: the hidden cells. Their upstream actions repeat 0, 1, 1, 0, 1, 0.
      grids: the candidates are uniform grids of these sizes. Multiples of `n_cells` are Markov.
    """
    cells = np.arange(whole("n_cells", n_cells, 2, 1000))
    upstream = np.resize(_UPSTREAM, len(cells))[:, None] == np.arange(2)
    steps = np.where(upstream[..., None], [1, 0, -1], -1)
    successors = np.clip(cells[:, None, None] + steps, 0, cells[-1])
    rewards = np.where(upstream, cells[:, None] == cells[-1], 0.1 * (cells[:, None] == 0))
    name = f"river on {len(cells)} hidden cells"
    env = Blurred(hidden_world(name, successors, [0.6, 0.3, 0.1], rewards, 0, cells))
    return known_problem(env, [(m, env.is_markov(m)) for m in resolutions(_sizes("grids", grids))])


def _sizes(name: str, sizes: Any) -> list[int]:
    if not (listed := numbers(name, sizes, int).ravel().tolist()):
        raise ValueError(f"{name} must list at least one size")
    return listed


def _at_rest(key: jax.Array) -> tuple[Any, Array]:
    return (0.1, 0.0), jnp.float32(0.1)


def _roll(state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
    position, speed = state
    push = 0.02 * (action - 1) + 0.01 * jax.random.uniform(key, (), np.float32, -1, 1)
    speed = 0.9 * speed + 0.04 * (position - 0.6) + push
    moved = jnp.clip(position + speed, 0, 1)
    speed = jnp.where((moved > 0) & (moved < 1), speed, 0)
    return (moved, speed), moved, jnp.maximum(1 - jnp.abs(moved - 0.6) / 0.2, 0)


def hilltop(grids: Sequence[int] = (4, 8, 16, 32), windows: Sequence[int] = (1, 2, 3)) -> Problem:
    """A ball to be held on a hilltop, which shows its position but not its speed.

    No candidate is Markov, most of their states cannot occur, and g* is unknown. The three actions
    push left, not at all and right. The reward falls from 1 at x = 0.6 to 0 at 0.2 from there.

    Args:
      grids: sizes of uniform grids over the position.
      windows: the candidates are the windows of these lengths over each grid.
    """
    cells, lengths = resolutions(_sizes("grids", grids)), _sizes("windows", windows)
    models = [grid if length == 1 else window(length, grid) for grid in cells for length in lengths]
    env = from_function(_at_rest, _roll, 3, "hilltop")
    return known_problem(env, [(model, False) for model in models])
