"""Grid worlds from a text map, and the rooms of Asadi and Maillard (2018)."""

import dataclasses

import numpy as np

from jaxrl_sel._util.checks import check_size, fixed_fraction, flag, one_of, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size
from jaxrl_sel.exact.table import Table, reachable, sparse_rows

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])  # up, down, left, right, stay
# For each action, the `MOVES` that may follow: ahead, to either side, and none.
_OUTCOMES = np.array([(0, 2, 3, 4), (1, 2, 3, 4), (2, 0, 1, 4), (3, 0, 1, 4)])
_MAX_SIDE = 1000


def grid_world(
    text: str,
    *,
    goal: str = "ordinary",
    success: float = 0.8,
    slip: float = 0.05,
    decoy: float | None = None,
    wall_states: bool = False,
    noise: str = "none",
) -> FiniteWorld:
    r"""Makes a grid from a map of `.` floor, `#` wall, `S` start, `G` goal and `g` decoy.

    The states are the cells that can be reached, in reading order. The actions are up, down, left
    and right. A move into a wall leaves the agent where it is. Every action in a goal earns 1.

    Args:
      text: the map, with a line for each row. Several starts are equally likely.
      goal: an "ordinary" goal moves like any cell, and a "teleport" goal leads back to the start.
      success: the probability of moving in the chosen direction.
      slip: the probability of moving to each side instead. Otherwise the agent stays.
      decoy: the reward of every action in a decoy, by default 0.5.
      wall_states: whether every cell is a state, as Asadi and Maillard (2018) count them. Walls
        cannot be reached or left, and an optimistic agent loses much by trying to reach them.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world, whose `cells` gives the state of each cell.

    Example:
      >>> env = js.envs.grid_world("S.#\n..G")
      >>> env.cells.tolist()
      [[0, 1, -1], [2, 3, 4]]
    """
    cells = _read_map(text)
    if decoy is not None and "g" not in cells:
        raise ValueError("decoy would go unused, since the map has no decoy; mark one with g")
    decoy = 0.5 if decoy is None else decoy
    return _grid(cells, "grid", goal, success, slip, wall_states, noise, decoy)


def two_rooms(
    size: int = 7,
    *,
    goal: str = "ordinary",
    success: float = 0.8,
    slip: float = 0.05,
    wall_states: bool = False,
    noise: str = "none",
) -> FiniteWorld:
    """Makes a square grid of two rooms, joined by a door.

    The start is the top left corner, and the goal is the bottom right one. The actions and the
    rewards are those of `grid_world`.

    Args:
      size: the number of cells along a side, at least 5.
      goal: an "ordinary" goal moves like any cell, and a "teleport" goal leads back to the start.
      success: the probability of moving in the chosen direction.
      slip: the probability of moving to each side instead. Otherwise the agent stays.
      wall_states: whether walls are states too, as in `grid_world`.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> js.envs.two_rooms(7)
      <two rooms 7×7: 43 states, 4 actions>
    """
    cells = _square(size)
    middle = len(cells) // 2
    cells[:, middle] = "#"
    cells[middle, middle] = "."
    return _grid(cells, "two rooms", goal, success, slip, wall_states, noise)


def four_rooms(
    size: int = 7,
    *,
    goal: str = "ordinary",
    success: float = 0.8,
    slip: float = 0.05,
    wall_states: bool = False,
    noise: str = "none",
) -> FiniteWorld:
    """Makes a square grid of four rooms, joined by four doors.

    The start is the top left corner, and the goal is the bottom right one. The actions and the
    rewards are those of `grid_world`.

    Args:
      size: the number of cells along a side, at least 5.
      goal: an "ordinary" goal moves like any cell, and a "teleport" goal leads back to the start.
      success: the probability of moving in the chosen direction.
      slip: the probability of moving to each side instead. Otherwise the agent stays.
      wall_states: whether walls are states too, as in `grid_world`.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> js.envs.four_rooms(7)
      <four rooms 7×7: 40 states, 4 actions>
    """
    cells = _square(size)
    middle = len(cells) // 2
    doors = [middle // 2, -1 - middle // 2]
    cells[:, middle] = cells[middle] = "#"
    cells[doors, middle] = cells[middle, doors] = "."
    return _grid(cells, "four rooms", goal, success, slip, wall_states, noise)


def _square(size: int) -> np.ndarray:
    cells = np.full((whole("size", size, 5, _MAX_SIDE),) * 2, ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return cells


def _read_map(text: str) -> np.ndarray:
    """The checked map, as a table of characters."""
    if not isinstance(text, str):
        raise ValueError("the map must be one string, with a line for each row")
    lines = {
        number: row for number, line in enumerate(text.splitlines(), 1) if (row := line.strip())
    }
    rows = list(lines.values())
    for number, row in lines.items():
        if unknown := set(row) - set(".#SGg"):
            raise ValueError(
                f"line {number} of the map has {min(unknown)!r}; use only . # S G and g"
            )
        if len(row) != len(rows[0]):
            raise ValueError(
                f"line {number} of the map has {len(row)} cells, "
                f"but line {min(lines)} has {len(rows[0])}; fill it out with . or #"
            )
    for mark, meaning in (("S", "start"), ("G", "goal")):
        if mark not in text:
            raise ValueError(f"the map has no {meaning}; mark one with {mark}")
    check_size("the map", (len(rows), len(rows[0])), 16 * MAX_STATES)
    return np.array(rows).view("U1").reshape(len(rows), -1)


def _grid(
    cells: np.ndarray,
    name: str,
    goal: str,
    success: float,
    slip: float,
    wall_states: bool,
    noise: str,
    decoy: float = 0.0,
) -> FiniteWorld:
    """The world of a table of characters, `cells`. The options are those of `grid_world`."""
    teleport = one_of("goal", goal, ("ordinary", "teleport")) == "teleport"
    stay = 1 - fixed_fraction("success", success) - 2 * fixed_fraction("slip", slip)
    if stay < -1e-12:
        raise ValueError(f"success and two slips add up to {1 - stay:g}; the most is 1")
    floor = np.argwhere((cells != "#") | flag("wall_states", wall_states))
    marks, states = cells[tuple(floor.T)], np.arange(len(floor))
    starts, goals = np.flatnonzero(marks == "S"), np.flatnonzero(marks == "G")
    check_world_size(len(floor), 4, max(4, teleport * len(starts)))

    numbering = np.full(cells.shape, -1, np.int32)
    numbering[tuple(floor.T)] = np.where(marks == "#", -1, states)
    around = (floor[:, None] + MOVES + 1).transpose(2, 0, 1)
    neighbours = np.pad(numbering, 1, constant_values=-1)[tuple(around)]
    neighbours[marks == "#"] = -1
    successors = np.where(neighbours < 0, states[:, None], neighbours)[:, _OUTCOMES]
    probabilities = np.broadcast_to([success, slip, slip, max(stay, 0)], successors.shape).copy()
    if teleport:
        padding = ((0, 0), (0, 0), (0, max(0, len(starts) - 4)))
        successors = np.pad(successors, padding, "edge")
        probabilities = np.pad(probabilities, padding)
        successors[goals] = np.resize(starts, successors.shape[2])
        probabilities[goals] = (np.arange(successors.shape[2]) < len(starts)) / len(starts)
    matrix = sparse_rows(successors, probabilities)

    kept = reachable(matrix, marks == "S")
    for row, column in floor[goals[~kept[goals]]] + 1:
        raise ValueError(
            f"the goal in row {row}, column {column} cannot be reached from the start; "
            "open a way to it, or remove it"
        )
    kept |= wall_states
    rewards = (marks[kept] == "G") + fixed_fraction("decoy", decoy) * (marks[kept] == "g")
    start = (marks[kept] == "S") / len(starts)
    table = Table(matrix[kept.repeat(4)][:, kept], rewards[:, None].repeat(4, 1), start)
    name += " {}×{}".format(*cells.shape) + ", teleporting goal" * teleport
    parameters = {"success": success, "slip": slip, "wall_states": wall_states}
    parameters |= {"decoy": decoy} if "g" in marks else {}
    world = finite_world(table, name, noise, parameters, show_unreachable=wall_states)
    renumbered = np.append(np.where(kept, kept.cumsum() - 1, -1), [-1])  # index -1 is for walls
    return dataclasses.replace(world, cells=renumbered[numbering].astype(np.int32))
