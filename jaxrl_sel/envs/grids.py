"""Grid worlds from a text map, and the rooms of Asadi and Maillard (2018)."""

import dataclasses

import numpy as np

from jaxrl_sel._util.checks import check_size, fixed_fraction, flag, one_of, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size
from jaxrl_sel.exact.table import Table, reachable, sparse_rows

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])  # up, down, left, right, stay
_OUTCOMES = np.array([(0, 2, 3, 4), (1, 2, 3, 4), (2, 0, 1, 4), (3, 0, 1, 4)])  # ahead, aside, stay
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
    """A grid from a map of `.` floor, `#` wall, `S` start, `G` goal and `g` decoy.

    The states are the cells that can be reached, in reading order. The actions are up, down, left
    and right, and a move into a wall stays. Every action in a goal pays 1.

    Args:
      text: the map, a line for each row. Several starts are equally likely.
      goal: "ordinary" moves like any cell, and "teleport" leads back to the start.
      success: the probability of moving as meant.
      slip: the probability of moving to each side instead. Otherwise it stays.
      decoy: what every action in a decoy pays, by default 0.5.
      wall_states: make every cell a state, as Asadi and Maillard (2018) count them. Walls cannot be
        reached and never move, and an optimistic agent loses much by aiming at them.
      noise: as in `tabular`.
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
    """A square of two rooms with a door, to cross from corner to corner. See `grid_world`."""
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
    """A square of four rooms with doors, to cross from corner to corner. See `grid_world`."""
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
    pay = (marks[kept] == "G") + fixed_fraction("decoy", decoy) * (marks[kept] == "g")
    start = (marks[kept] == "S") / len(starts)
    table = Table(matrix[kept.repeat(4)][:, kept], pay[:, None].repeat(4, 1), start)
    name += " {}×{}".format(*cells.shape) + ", teleporting goal" * teleport
    parameters = {"success": success, "slip": slip, "wall_states": wall_states}
    parameters |= {"decoy": decoy} if "g" in marks else {}
    world = finite_world(table, name, noise, parameters, show_unreachable=wall_states)
    renumbered = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)  # walls, -1, read the last
    return dataclasses.replace(world, cells=renumbered[numbering].astype(np.int32))
