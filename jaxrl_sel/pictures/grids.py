"""Pictures of a grid world: its policy and values, and its classes."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, to_rgba_array
from numpy.typing import ArrayLike

from jaxrl_sel import equivalence
from jaxrl_sel._util.checks import check_entries, numbers
from jaxrl_sel.core.traits import unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.envs.grids import MOVES
from jaxrl_sel.exact import solve
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.results.figures import new_axes, set_title
from jaxrl_sel.results.styles import COLOURS

_WALL, _GOAL = "#222222", "#F0E442"
_SIZE = (4.2, 3.9)  # inches
_OUTLINED = 40  # the longest side at which cells still get outlines


def policy(
    env: FiniteWorld | Problem,
    actions: ArrayLike | None = None,
    values: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draws a policy on a grid world: an arrow for each state's action, over its value as a colour.

    Args:
      env: a grid world, or a problem in one.
      actions: an action for each state, such as `agents.beliefs(run).policy`. By default an optimal
        policy.
      values: a value for each state. By default the optimal bias, unless `actions` is given.
      ax: the axes to draw on. By default those of a new figure.

    Returns:
      The axes.

    Example:
      >>> from matplotlib.figure import Figure
      >>> ax = js.pictures.policy(js.envs.two_rooms(5), ax=Figure().add_subplot())
    """
    world: FiniteWorld = unwrapped(env)
    rows, columns, states = _floor(world)
    if actions is None:
        optimum = solve(world)
        actions, values = optimum.policy, optimum.bias if values is None else values
    actions = _table("actions", actions, (world.n_states,), int)
    check_entries("actions", actions, (actions >= 0) & (actions < 4), "from 0 to 3")
    shades = np.full(np.asarray(world.cells).shape, np.nan)
    shades[rows, columns] = 0 if values is None else _table("values", values, actions.shape)[states]
    ax = _draw_map(world, ax)
    if values is not None:
        light = ListedColormap(colormaps["Blues"](np.linspace(0.05, 0.7, 256)))
        image = ax.imshow(shades - np.nanmin(shades), cmap=light)
        ax.figure.colorbar(image, ax=ax, label="Value", shrink=0.8)
    down, right = MOVES[actions[states]].T
    in_cells: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy"}
    ax.quiver(columns, rows, right, down, pivot="middle", scale=1.8, width=0.06, **in_cells)
    return ax


def classes(
    env: FiniteWorld | Problem, labels: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draws the classes of a grid world's state-action pairs, with a colour for each class.

    Each cell is cut into four triangles, one for each action. A learned cluster takes the colour of
    the true class with which it has the most pairs in common, unless a cluster with more pairs in
    common has taken that colour.

    Args:
      env: a grid world, or a problem in one.
      labels: [S, A] a label for each pair, such as `agents.beliefs(run).classes`. By default the
        true classes.
      ax: the axes to draw on. By default those of a new figure.

    Returns:
      The axes.

    Example:
      >>> from matplotlib.figure import Figure
      >>> rooms = js.envs.two_rooms(5, goal="teleport")
      >>> js.pictures.classes(rooms, ax=Figure().add_subplot()).get_xlabel()
      '84 pairs in 6 classes'
    """
    world: FiniteWorld = unwrapped(env)
    rows, columns, states = _floor(world)
    truth = equivalence.of(world).classes
    given = truth if labels is None else _table("labels", labels, truth.shape, int)
    truth, given = truth[states].ravel(), given[states].ravel()
    ahead = MOVES[:4, ::-1] / 2
    aside = ahead[:, ::-1]
    quarters = np.stack([0 * ahead, ahead + aside, ahead - aside], 1)
    corners = np.column_stack([columns, rows])[:, None, None] + quarters
    ax = _draw_map(world, ax)
    outline = 0.4 * (max(np.asarray(world.cells).shape) <= _OUTLINED)
    colours = _colours(given, truth)
    style = {"edgecolors": "white", "linewidths": outline, "antialiaseds": bool(outline)}
    ax.add_collection(PolyCollection(list(corners.reshape(-1, 3, 2)), facecolors=colours, **style))
    kind = "classes" if labels is None else "clusters"
    ax.set_xlabel(f"{len(given):,} pairs in {len(np.unique(given)):,} {kind}")
    return ax


def _colours(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[J, 4] a colour for each pair. The largest true classes get the colour-blind safe ones."""
    _, labels = np.unique(labels, return_inverse=True)
    by_size = np.argsort(np.argsort(-np.bincount(truth), kind="stable"))
    shared, counts = np.unique(np.stack([labels, by_size[truth]]), axis=1, return_counts=True)
    chosen: dict[int, int] = {}
    for label, colour in shared.T[np.argsort(-counts, kind="stable")]:
        if label not in chosen and colour not in chosen.values():
            chosen[label] = colour
    spare = iter(range(len(by_size), len(by_size) + len(labels)))
    numbers = np.array([chosen[i] if i in chosen else next(spare) for i in range(labels.max() + 1)])
    safe = to_rgba_array([*COLOURS[:-1], _GOAL, "#999999"])
    # The golden ratio spreads any number of further hues.
    hues = colormaps["hsv"](np.arange(numbers.max() + 1) * 0.618 % 1)
    return np.concatenate([safe, 0.6 + 0.4 * hues])[numbers[labels]]


def _floor(env: World) -> tuple[np.ndarray, ...]:
    """The row, column and state of each cell that is not a wall."""
    if not isinstance(env, FiniteWorld) or env.cells is None:
        raise ValueError("only a grid world can be drawn; make one with js.envs.grid_world")
    cells = np.asarray(env.cells)
    return *np.nonzero(cells >= 0), cells[cells >= 0]


def _table(name: str, value: ArrayLike, shape: tuple[int, ...], dtype: type = float) -> np.ndarray:
    table = numbers(name, value, dtype)
    if table.shape != shape:
        raise ValueError(f"{name} has shape {table.shape}; for this world it must be {shape}")
    return table


def _draw_map(env: FiniteWorld, ax: Axes | None) -> Axes:
    """The walls, with a letter on each start and on each state with a reward."""
    ax, cells = ax or new_axes(_SIZE), np.asarray(env.cells)
    ax.imshow(cells < 0, cmap=ListedColormap(["white", _WALL]), vmin=0, vmax=1)
    ax.set(xticks=[], yticks=[])
    set_title(ax, env.name)
    marks, style = env.marks, dict[str, Any](ha="center", va="center", size=7)
    for row, column, state in zip(*_floor(env), strict=True):
        if (mark := marks[state]) != ".":
            box = {"boxstyle": "circle,pad=0.15", "color": "white" if mark == "S" else _GOAL}
            ax.text(column - 0.25, row - 0.25, mark, bbox=box, **style)
    return ax
