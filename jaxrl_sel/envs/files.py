"""Worlds from files."""

import inspect
from collections.abc import Callable, Sequence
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
from jaxrl_sel.envs.gaussian import noise_scales
from jaxrl_sel.envs.grids import grid_world
from jaxrl_sel.envs.inputs import MAX_DENSE, normalised
from jaxrl_sel.envs.processes import Process, restarting
from jaxrl_sel.envs.tables import pomdp, tabular
from jaxrl_sel.exact.table import rows_of

MAX_BYTES = 2**28


def read(path: str | PathLike[str], **options: Any) -> FiniteWorld:
    """Reads a world from a file, whose suffix gives its format.

    | Suffix | Content | Options |
    |---|---|---|
    | .pomdp, .mdp | Cassandra's format | `restart`, and four of `tabular` |
    | .npz | The arguments of `tabular`, or of `pomdp`, as arrays | The same, which override them |
    | .txt, .map | A map | Those of `grid_world` |

    Those four are `reward_range`, `noise`, `noise_scale` and `show_unreachable`.

    In Cassandra's format the discount is ignored, and costs are negative rewards. An absorbing
    state, which no action leaves, leads to the start distribution instead, unless `restart=False`.

    Args:
      path: the file.
      **options: those that the table lists for its format.

    Returns:
      The solved world, named after the file.

    Example:
      >>> np.savez("arms.npz", P=[[[1.0], [1.0]]], R=[[0.2, 0.7]])
      >>> env = js.envs.read("arms.npz")
      >>> print(env.name, f"{env.gain:.1f}")
      arms 0.7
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
    """Calls `make`. A missing or unknown argument is reported as a fault of the file."""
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
                members = archive.zip.infolist() if archive.zip else []
                if sum(member.file_size for member in members) > 16 * MAX_DENSE:
                    raise ValueError(f"its arrays take more than {16 * MAX_DENSE:,} bytes")
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
        except (*ARCHIVE_FAULTS, MemoryError, SyntaxError) as error:
            raise ValueError(f"this is not an npz file of plain arrays ({error})") from error
    return {name: table if table.ndim else table.item() for name, table in arrays.items()}


def _from_cassandra(
    text: str,
    restart: bool = True,
    reward_range: Sequence[float] | None = None,
    noise: str = "none",
    show_unreachable: bool = False,
    noise_scale: float | None = None,
) -> FiniteWorld:
    file = Parser(text)
    n_states, n_actions = file.sets["states"].size, file.sets["actions"].size
    by_action = _distributions(file, "T")
    check_world_size(n_states, n_actions, np.diff(by_action.indptr).max())
    matrix = by_action[np.arange(n_states * n_actions).reshape(n_actions, -1).T.ravel()]
    rows = rows_of(matrix)
    absorbing = np.bincount(rows // n_actions, matrix.indices != rows // n_actions) == 0
    absorbing &= flag("restart", restart)
    process = restarting(
        rows,
        matrix.indices,
        matrix.data,
        0 * matrix.data,
        absorbing[rows // n_actions],
        file.start,
        n_actions,
    )

    states, observations = np.arange(n_states), None
    if "observations" in file.sets:
        emissions = _distributions(file, "O")
        process, states, observations = process.observed(emissions)
    rewards, positions = _rewards(file, process, states, observations, absorbing)
    if absorbing.any() and observations is not None:
        rewards = _with_restart_means(file, process, rewards, states, absorbing, emissions)
    process = process._replace(rewards=rewards)
    world = process.world(
        "",
        process.units(reward_range, lambda i: f"line {file.line(positions[i])}: the reward"),
        noise,
        None if observations is None else observations.astype(np.int32),
        {"restarts": absorbing.sum()},
        n_observations=None if observations is None else file.sets["observations"].size,
        show_unreachable=show_unreachable,
        noise_scale=noise_scales(noise, noise_scale, ()),
    )
    return world if observations is None else replace(world, origins=states.astype(np.int32))


def _distributions(file: Parser, name: str) -> sparse.csr_array:
    """The table T or O as a matrix of checked distributions, with row a·S + s for a and s."""
    table = file.tables[name]

    def row(number: int) -> str:
        (action, state), width = divmod(number, table.shape[1]), table.shape[2]
        position = table.at(np.broadcast_arrays(action, state, np.arange(width))).positions.max()
        where = "no line sets it, so" if position < 0 else f"line {file.line(position)}:"
        return (
            f"{where} `{name}: {file.sets['actions'].of(action)} : {file.sets['states'].of(state)}`"
        )

    return normalised(table.matrix(), row)


def _rewards(
    file: Parser,
    process: Process,
    states: np.ndarray,
    observations: np.ndarray | None,
    absorbing: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each transition's reward, and the position in the file that sets it.

    A restart earns what staying in the `absorbing` state would have earned.
    """
    matrix = process.transitions
    origins, actions = divmod(rows_of(matrix), file.sets["actions"].size)
    state = states[origins]
    next_state = np.where(absorbing[state], state, states[matrix.indices])
    observation = 0 * state if observations is None else observations[matrix.indices]
    values, positions, _ = file.tables["R"].at([actions, state, next_state, observation])
    return file.sign * values + 0.0, positions


def _with_restart_means(
    file: Parser,
    process: Process,
    rewards: np.ndarray,
    states: np.ndarray,
    absorbing: np.ndarray,
    emissions: sparse.csr_array,
) -> np.ndarray:
    """`rewards`, with each restart's averaged over the observations of the state it leaves."""
    actions, entered = divmod(rows_of(emissions), len(absorbing))
    values = file.tables["R"].at([actions, entered, entered, emissions.indices]).values
    means = np.add.reduceat(emissions.data * (file.sign * values), emissions.indptr[:-1])
    origins, played = divmod(rows_of(process.transitions), file.sets["actions"].size)
    state = states[origins]
    return np.where(absorbing[state], means[played * len(absorbing) + state], rewards)
