"""Worlds from files."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jaxrl_sel._util.checks import flag, one_of
from jaxrl_sel._util.files import ARCHIVE_FAULTS, read_text
from jaxrl_sel.envs.cassandra import Parser
from jaxrl_sel.envs.finite import FiniteWorld, check_world_size
from jaxrl_sel.envs.grids import grid_world
from jaxrl_sel.envs.inputs import MAX_DENSE, normalised
from jaxrl_sel.envs.processes import Process, restarting
from jaxrl_sel.envs.tables import pomdp, tabular
from jaxrl_sel.exact.table import rows_of

MAX_BYTES = 2**28


def read(path: str | PathLike[str], **options: Any) -> FiniteWorld:
    """A world from a file, named after it. Its suffix says what it holds.

    | Suffix | Content | Options |
    |---|---|---|
    | .pomdp, .mdp | Cassandra's | `restart`, `reward_range`, `noise`, `show_unreachable` |
    | .npz | The arguments of `tabular`, or of `pomdp`, as arrays | The same, which override them |
    | .txt, .map | A map | Those of `grid_world` |

    In Cassandra's format the discount is ignored, and costs are negative rewards. A state that no
    action leaves leads to the start distribution instead, unless `restart` is false.
    """
    path = Path(path)
    try:
        suffix = one_of(
            "kind of file", path.suffix.lower(), (".pomdp", ".mdp", ".npz", ".txt", ".map")
        )
        if suffix == ".npz":
            arrays = _arrays(path) | options
            world = _call(pomdp if "Z" in arrays else tabular, arrays)
        else:
            make = grid_world if suffix in (".txt", ".map") else _from_cassandra
            world = _call(make, options | {"text": read_text(path, MAX_BYTES)})
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return replace(world, name=path.stem)


def _call(make: Callable[..., FiniteWorld], arguments: dict[str, Any]) -> FiniteWorld:
    parameters = inspect.signature(make).parameters
    for name in arguments:
        one_of("array or option", name, parameters)
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise ValueError(f"it has no array {name}")
    return make(**arguments)


def _arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                members: Any = getattr(archive.zip, "filelist", ())
                if sum(member.file_size for member in members) > 16 * MAX_DENSE:
                    raise ValueError(f"its arrays take more than {16 * MAX_DENSE:,} bytes")
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
        except (*ARCHIVE_FAULTS, MemoryError, SyntaxError) as error:
            raise ValueError(f"this is not an npz file of plain arrays ({error})") from error
    return {name: table if table.ndim else table.item() for name, table in arrays.items()}


def _from_cassandra(
    text: str,
    restart: bool = True,
    reward_range: Any = None,
    noise: str = "none",
    show_unreachable: bool = False,
) -> FiniteWorld:
    file = Parser(text)
    n_states, n_actions = file.sets["states"].size, file.sets["actions"].size
    by_action = _distributions(file, "T")
    check_world_size(n_states, n_actions, np.diff(by_action.indptr).max())
    matrix = by_action[np.arange(n_states * n_actions).reshape(n_actions, -1).T.ravel()]
    rows = rows_of(matrix)
    stuck = np.bincount(rows // n_actions, matrix.indices != rows // n_actions) == 0
    stuck &= flag("restart", restart)
    process = restarting(
        rows,
        matrix.indices,
        matrix.data,
        0 * matrix.data,
        stuck[rows // n_actions],
        file.start,
        n_actions,
    )

    states, seen = np.arange(n_states), None
    if "observations" in file.sets:
        chances = _distributions(file, "O")
        process, states, seen = process.observed(chances)
    rewards, times = _rewards(file, process, states, seen, stuck)
    if stuck.any() and seen is not None:
        rewards = _as_if_stuck(file, process, rewards, states, stuck, chances)
    process = process._replace(rewards=rewards)
    world = process.world(
        "",
        process.units(reward_range, lambda i: f"line {file.line(times[i])}: the reward"),
        noise,
        None if seen is None else seen.astype(np.int32),
        {"restarts": stuck.sum()},
        n_observations=None if seen is None else file.sets["observations"].size,
        show_unreachable=show_unreachable,
    )
    return world if seen is None else replace(world, origins=states.astype(np.int32))


def _distributions(file: Parser, name: str) -> sparse.csr_array:
    """[A·S, ...] the table T or O."""
    table = file.tables[name]

    def row(number: int) -> str:
        (action, state), width = divmod(number, table.shape[1]), table.shape[2]
        time = table.at(np.broadcast_arrays(action, state, np.arange(width))).times.max()
        where = "no line sets it, so" if time < 0 else f"line {file.line(time)}:"
        return (
            f"{where} `{name}: {file.sets['actions'].of(action)} : {file.sets['states'].of(state)}`"
        )

    return normalised(table.matrix(), row)


def _rewards(
    file: Parser, process: Process, states: np.ndarray, seen: np.ndarray | None, stuck: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What each move pays, and when the file says so. A restart pays as if the state had stayed."""
    matrix = process.transitions
    origins, actions = divmod(rows_of(matrix), file.sets["actions"].size)
    here = states[origins]
    there = np.where(stuck[here], here, states[matrix.indices])
    shown = 0 * here if seen is None else seen[matrix.indices]
    values, times, _ = file.tables["R"].at([actions, here, there, shown])
    return file.sign * values + 0.0, times


def _as_if_stuck(
    file: Parser,
    process: Process,
    rewards: np.ndarray,
    states: np.ndarray,
    stuck: np.ndarray,
    chances: sparse.csr_array,
) -> np.ndarray:
    """`rewards`, with each restart paying its mean over the observations of the state it leaves."""
    actions, own = divmod(rows_of(chances), len(stuck))
    paid = file.sign * file.tables["R"].at([actions, own, own, chances.indices]).values
    means = np.add.reduceat(chances.data * paid, chances.indptr[:-1])
    origins, played = divmod(rows_of(process.transitions), file.sets["actions"].size)
    return np.where(stuck[states[origins]], means[played * len(stuck) + states[origins]], rewards)
